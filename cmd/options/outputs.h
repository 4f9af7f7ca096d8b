// The loop of every command that writes tensors: read, transform, write, commit.
#pragma once

#include "destination.h"

namespace tensorctl::cmd {

// How files are written, wherever they go.
OptionGroup writing_options();
// Those, with -o and --out-dir.
OptionGroup output_options();

WriteOptions write_options(const Arguments& arguments);

// The value of --out-dir.
std::optional<std::string> output_folder(const Arguments& arguments);

// For commands that print text unless they are given an output.
bool wants_tensors(const Arguments& arguments);

// With `model_folder`, -o names that.
void write_outputs(const Arguments& arguments, Console& console, Inputs& inputs,
                   const Transform& transform,
                   const std::optional<ModelFolderOptions>& model_folder = {});

// Writes each bundle to its path, making folders as needed, but only once all are known to fit.
void write_files(std::vector<std::pair<std::string, Bundle>> files, WriteOptions options,
                 Console& console);

}  // namespace tensorctl::cmd
