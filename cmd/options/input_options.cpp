#include "options/input_options.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "tensorctl/remote.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

void append_listed(const std::string& list, char separator, std::vector<std::string>& paths) {
  std::ifstream file(list == "-" ? "/dev/stdin" : list, std::ios::binary);
  const size_t before = paths.size();
  for (std::string path; std::getline(file, path, separator);) {
    if (separator == '\n') {
      if (paths.size() == before) path = std::string(without_utf8_mark(path));
      if (path.ends_with('\r')) path.pop_back();
      if (path.find_first_not_of(" \t") == path.npos) continue;
      if (path.find('\0') != path.npos) {
        throw Error(ErrorKind::kUsage,
                    "the list of files has NUL bytes; if they separate the names, pass -0", list);
      }
    }
    if (!path.empty()) paths.push_back(path == "-" ? "./-" : public_name(path));
  }
  if (!file.eof()) {
    throw Error(ErrorKind::kIo, "cannot read this list of files; check the path", list);
  }
  if (paths.size() == before) {
    throw Error(ErrorKind::kBadInput, "the list of files is empty; check what made it", list);
  }
}

}  // namespace

OptionGroup input_options(InputArgs& args, bool takes_lists) {
  ReadOptions& read = args.source.read;
  std::vector<Option> options = {
      list_option("-t,--tensor", "GLOB", "Take only these tensors (repeatable)",
                  args.source.include),
      list_option("--exclude", "GLOB", "Leave these tensors out (repeatable)", args.source.exclude),
      text_option("--slice", "INDEX", "Slice as NumPy does: '0,:,2:10:2'", args.slice),
      flag("--consolidate", "Join per-rank files (FSDP2, verl, DeepSpeed ZeRO)", read.consolidate),
      flag("--all-files", "Also read optimizer state and duplicate weights", read.all_files),
      flag("--dequantize", "Decode quantized tensors, giving float32", args.dequantize),
      parsed_option("--block-size", "SHAPE", "Block size of float8 scales (default: config.json)",
                    args.block_size, parse_shape)
          .needs("--dequantize")};
  if (takes_lists) {
    options.push_back(list_option("--files-from", "LIST",
                                  "Read the inputs' paths from a file, or from -", args.lists));
    options.push_back(
        flag("-0,--null", "Paths in lists end with NUL, not newline", args.null_separated));
  }
  options.insert(
      options.end(),
      {text_option("--in-format", "FORMAT", "Default: told from the content and the name",
                   read.format),
       text_option("--in-dtype", "DTYPE", "The dtype of raw bytes, text or an npy void array",
                   args.dtype),
       integer_option("--in-bits", "N", "The width of an opaque --in-dtype", args.bits, 1)
           .needs("--in-dtype"),
       parsed_option("--in-shape", "SHAPE", "The shape of raw bytes; one extent may be -1",
                     read.shape, parse_shape),
       integer_option("--in-offset", "BYTES", "Where the raw bytes start", read.offset, 0),
       choice_option<Endian>("--in-endian", "ORDER", "Their byte order: little (default) or big",
                             read.endian, {"little", "big"}),
       flag("--expand", "Allow a view far larger than its storage", read.expand),
       {"--connections", "N", "For a URL: how many at once (default: 8)",
        [](const std::string& text) {
          configure_remote({static_cast<int>(
              std::min<std::int64_t>(integer_for("--connections", text, 1), 1000))});
        }}});
  return {"Input", std::move(options)};
}

ModelSource source_with(const InputArgs& args, const Operands& operands) {
  ModelSource source = args.source;
  source.paths = operands;
  source.slice = parse_slice(args.slice);
  if (args.dtype) source.read.dtype = parse_dtype(*args.dtype, args.bits);
  if (args.dequantize) source.dequantize = DequantizeOptions{args.block_size};
  return source;
}

ModelSource source_of(const InputArgs& args, const Operands& operands) {
  std::vector<std::string> opened = operands;
  opened.insert(opened.end(), args.lists.begin(), args.lists.end());
  require_one_standard_input(opened);
  ModelSource source = source_with(args, operands);
  for (const std::string& list : args.lists)
    append_listed(list, args.null_separated ? '\0' : '\n', source.paths);
  if (!source.paths.empty()) return source;
  if (isatty(STDIN_FILENO) == 1) fail_usage("no input; name a file, or pipe one in");
  source.paths = {"-"};
  return source;
}

}  // namespace tensorctl::cmd
