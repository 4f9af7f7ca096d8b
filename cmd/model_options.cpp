#include "model_options.h"

#include <fmt/core.h>

#include <charconv>

#include "editing.h"
#include "tensorctl/model_folder.h"

namespace tensorctl::cmd {
namespace {

Share parse_share(const std::string& text) {
  Share share{0, 0};
  const char* end = text.data() + text.size();
  const char* slash = std::from_chars(text.data(), end, share.number).ptr;
  if (*slash != '/' || std::from_chars(slash + 1, end, share.count).ptr != end ||
      share.number < 1 || share.number > share.count) {
    fail_usage(fmt::format("--part takes K/N with K from 1 to N, such as 2/8, not '{}'", text));
  }
  return share;
}

}  // namespace

OptionGroup model_options() {
  return {"Model folder (-o DIR/)",
          {{"--max-shard-size", "SIZE", "Write shards of at most this: 5GB, 500MB, 2GiB"},
           {"--part", "K/N", "Write only the shards numbered K modulo N"}}};
}

std::optional<ModelFolderOptions> model_folder_options(const Arguments& arguments) {
  if (!arguments.value("--output").value_or("").ends_with('/')) {
    for (const Option& option : model_options().options) {
      if (!arguments.has(option.names)) continue;
      fail_usage(option.names + " is for a model folder; give -o DIR/, with the slash");
    }
    return {};
  }
  ModelFolderOptions options{.sources = arguments.operands};
  if (const auto size = arguments.value("--max-shard-size")) {
    options.max_shard_bytes = parse_size(*size);
  }
  if (const auto part = arguments.value("--part")) options.share = parse_share(*part);
  for (const MetadataEntry& entry : typed_metadata(arguments)) {
    if (entry.key == "format") options.framework = entry.value;
  }
  return options;
}

}  // namespace tensorctl::cmd
