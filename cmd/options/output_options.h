// What the command line says about the outputs.
#pragma once

#include "options/command.h"
#include "tensorctl/model_output.h"

namespace tensorctl::cmd {

struct OutputArgs {
  std::optional<std::string> path;
  std::optional<std::string> folder;
  std::optional<std::string> format;
  std::optional<std::int64_t> level;
  bool tied_once = false;
  ModelFolderOptions model_folder;
  WriteOptions write;  // as far as single options set it

  // For commands that print text unless they are given an output.
  bool wants_tensors() const {
    return path || folder || format || level || write.compress || write.sidecar || write.dry_run ||
           model_folder.share || model_folder.max_shard_bytes || model_folder.config_from;
  }
};

// How files are written, wherever they go.
OptionGroup writing_options(OutputArgs& args);
// Those, with -o and --out-dir.
OptionGroup output_options(OutputArgs& args);

ModelOutput output_of(const OutputArgs& args, Console& console);

// For -o DIR/.
OptionGroup model_folder_options(OutputArgs& args);

}  // namespace tensorctl::cmd
