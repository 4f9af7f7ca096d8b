#include "options/input_options.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace tensorctl::cmd {
namespace {

// In the order of Endian.
Option endian_option() {
  return {"--in-endian",
          "ORDER",
          "Their byte order: little (default) or big",
          false,
          {"little", "big"}};
}

void append_listed(const std::string& list, char separator, std::vector<std::string>& paths) {
  std::ifstream file(list == "-" ? "/dev/stdin" : list, std::ios::binary);
  const size_t before = paths.size();
  for (std::string path; std::getline(file, path, separator);) {
    if (separator == '\n') {
      if (paths.size() == before && path.starts_with("\xef\xbb\xbf")) path.erase(0, 3);
      if (path.ends_with('\r')) path.pop_back();
      if (path.find_first_not_of(" \t") == path.npos) continue;
      if (path.find('\0') != path.npos) {
        throw Error(ErrorKind::kUsage,
                    "the list of files has NUL bytes; if they separate the names, pass -0", list);
      }
    }
    if (!path.empty()) paths.push_back(path == "-" ? "./-" : std::move(path));
  }
  if (!file.eof()) {
    throw Error(ErrorKind::kIo, "cannot read this list of files; check the path", list);
  }
  if (paths.size() == before) {
    throw Error(ErrorKind::kBadInput, "the list of files is empty; check what made it", list);
  }
}

}  // namespace

OptionGroup input_options() {
  return {"Input",
          {{"-t,--tensor", "GLOB", "Take only these tensors (repeatable)", true},
           {"--exclude", "GLOB", "Leave these tensors out (repeatable)", true},
           {"--slice", "INDEX", "Slice as NumPy does: '0,:,2:10:2'"},
           {"--dequantize", "", "Decode quantized tensors, giving float32"},
           {"--block-size", "SHAPE", "What shares a float8 scale (default: config.json)"},
           {"--files-from", "LIST", "Read the inputs' paths from a file, or from -", true},
           {"-0,--null", "", "Paths in lists end with NUL, not newline"},
           {"--in-format", "FORMAT", "Default: told from the content and the name"},
           {"--in-dtype", "DTYPE", "The dtype of raw bytes, text or an npy void array"},
           {"--in-bits", "N", "The width of an opaque --in-dtype"},
           {"--in-shape", "SHAPE", "The shape of raw bytes; one extent may be -1"},
           {"--in-offset", "BYTES", "Where the raw bytes start"},
           endian_option(),
           {"--expand", "", "Allow a view far larger than its storage"}}};
}

ReadOptions read_options(const Arguments& arguments) {
  ReadOptions options{.format = arguments.value("--in-format").value_or(""),
                      .expand = arguments.has("--expand")};
  if (const auto dtype = arguments.value("--in-dtype")) {
    options.dtype = parse_dtype(*dtype, arguments.integer("--in-bits", 1));
  } else if (arguments.has("--in-bits")) {
    fail_usage("--in-bits is the width of an --in-dtype; give that too");
  }
  if (const auto shape = arguments.value("--in-shape")) options.shape = parse_shape(*shape);
  options.offset = arguments.integer("--in-offset", 0);
  if (const auto endian = arguments.choice(endian_option())) {
    options.endian = static_cast<Endian>(*endian);
  }
  return options;
}

std::optional<DequantizeOptions> dequantize_options(const Arguments& arguments) {
  const std::optional<std::string> block = arguments.value("--block-size");
  if (arguments.has("--dequantize")) {
    return DequantizeOptions{block ? std::optional(parse_shape(*block)) : std::nullopt};
  }
  if (block) fail_usage("--block-size goes with --dequantize; give that too");
  return {};
}

std::vector<std::string> input_paths(const Arguments& arguments) {
  std::vector<std::string> paths = arguments.operands;
  const std::vector<std::string> lists = arguments.values("--files-from");
  if (std::count(paths.begin(), paths.end(), "-") + std::count(lists.begin(), lists.end(), "-") >
      1) {
    fail_usage("standard input (-) can be read only once");
  }
  for (const std::string& list : lists) {
    append_listed(list, arguments.has("--null") ? '\0' : '\n', paths);
  }
  if (!paths.empty()) return paths;
  if (isatty(STDIN_FILENO) == 1) fail_usage("no input; name a file, or pipe one in");
  return {"-"};
}

}  // namespace tensorctl::cmd
