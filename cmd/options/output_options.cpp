#include "options/output_options.h"

#include <fmt/core.h>

#include <algorithm>

#include "report/console.h"

namespace tensorctl::cmd {
namespace {

Share parse_share(const std::string& text) {
  const size_t slash = text.find('/');
  const Share share{parse_number<std::int64_t>(text.substr(0, slash)).value_or(0),
                    parse_number<std::int64_t>(text.substr(slash + 1)).value_or(0)};
  if (slash == text.npos || share.number < 1 || share.number > share.count) {
    fail_usage(fmt::format("--part takes K/N with K from 1 to N, such as 2/8, not '{}'", text));
  }
  return share;
}

std::optional<ModelFolderOptions> model_folder_at(const std::string& path,
                                                  const ModelFolderOptions& args) {
  if (path.ends_with('/')) return args;
  if (!args.max_shard_bytes && !args.share && !args.config_from) return {};
  fail_usage(fmt::format("{} is for a model folder; give -o DIR/, with the slash",
                         args.max_shard_bytes ? "--max-shard-size"
                         : args.share         ? "--part"
                                              : "--config-from"));
}

}  // namespace

OptionGroup writing_options(OutputArgs& args) {
  return {"Output",
          {text_option("--format", "FORMAT", "Output format (default: from the extension)",
                       args.format),
           flag("-z,--compress", "Compress (.tensor and npz)", args.write.compress),
           integer_option("--level", "N", "Compression level: 1 to 19, or 1 to 9 for npz",
                          args.level, 1),
           flag("--sidecar", "Describe raw output in PATH.json", args.write.sidecar),
           flag("-f,--force", "Replace an existing file", args.write.force),
           flag("--dry-run", "Print the plan, and write nothing", args.write.dry_run)}};
}

OptionGroup output_options(OutputArgs& args) {
  OptionGroup group = writing_options(args);
  group.options.insert(
      group.options.begin(),
      {text_option("-o,--output", "PATH", "Output file, or DIR/ for a model folder", args.path)
           .excludes({"--out-dir"}),
       text_option("--out-dir", "DIR", "Write one output for each input", args.folder)});
  group.options.push_back(choice_option<bool>("--tied", "HOW",
                                              "Tied weights: under all names (default), or once",
                                              args.tied_once, {"all", "once"}));
  return group;
}

ModelOutput output_of(const OutputArgs& args, Console& console) {
  // More likely an unset shell variable than a wish to write here.
  if (args.folder == "") fail_usage("--out-dir is empty; write . for the current folder");
  WriteOptions write = args.write;
  write.format = args.format.value_or("");
  write.model_folder = model_folder_at(args.path.value_or(""), args.model_folder);
  if (args.level) {
    write.compress = true;
    write.level = static_cast<int>(std::min<std::int64_t>(*args.level, 1000));
  }
  return {args.path.value_or("-"), args.folder, std::move(write),
          [&console](std::string_view lines) { console.print(lines); }, args.tied_once};
}

OptionGroup model_folder_options(OutputArgs& args) {
  return {
      "Model folder (-o DIR/)",
      {text_option("--config-from", "DIR", "Take the config and tokenizer from this model",
                   args.model_folder.config_from),
       parsed_option("--max-shard-size", "SIZE", "Write shards of at most this: 5GB, 500MB, 2GiB",
                     args.model_folder.max_shard_bytes, parse_size),
       parsed_option("--part", "K/N", "Write only the shards numbered K modulo N",
                     args.model_folder.share, parse_share)}};
}

}  // namespace tensorctl::cmd
