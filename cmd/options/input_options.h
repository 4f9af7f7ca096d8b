// What the command line says about the inputs.
#pragma once

#include "options/command.h"
#include "tensorctl/model.h"

namespace tensorctl::cmd {

inline constexpr const char* kInputHelp = "Files, folders, indexes, URLs, or - (the default)";

struct InputArgs {
  ModelSource source;  // as far as single options set it
  std::string slice;   // as it was typed
  bool dequantize = false;
  std::optional<Shape> block_size;
  std::vector<std::string> lists;  // of paths
  bool null_separated = false;
  std::optional<std::string> dtype;
  std::optional<std::int64_t> bits;
};

// Without `takes_lists`, there is no --files-from.
OptionGroup input_options(InputArgs& args, bool takes_lists = true);

// Its paths are the operands and nothing else.
ModelSource source_with(const InputArgs& args, const Operands& operands);

// Its paths are the operands, then those in the lists; standard input if there are none.
ModelSource source_of(const InputArgs& args, const Operands& operands);

}  // namespace tensorctl::cmd
