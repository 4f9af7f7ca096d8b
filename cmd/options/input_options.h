// What the command line says about the inputs.
#pragma once

#include "options/command.h"
#include "tensorctl/files.h"
#include "tensorctl/quantization.h"

namespace tensorctl::cmd {

inline constexpr const char* kInputHelp = "Files, folders, shard indexes, or - (the default)";

OptionGroup input_options();
ReadOptions read_options(const Arguments& arguments);
// Nothing without --dequantize.
std::optional<DequantizeOptions> dequantize_options(const Arguments& arguments);

// The operands, then the paths in --files-from; standard input if there are none.
std::vector<std::string> input_paths(const Arguments& arguments);

}  // namespace tensorctl::cmd
