// What a trainer saves beside the model: state for resuming, and other copies of the weights.
#pragma once

#include "tensorctl/files.h"

namespace tensorctl {

// A key of a nested checkpoint: "optimizer_states".
bool names_training_state(std::string_view key);

// The name of a file or a folder: "optimizer.pt", "trainer_state.json", "optimizer_0".
bool is_training_state_file(std::string_view name);

// The name of a subfolder in which a trainer or an exporter keeps the same model again.
bool is_twin_folder(std::string_view name);

// Removes the training state and the twins from the files of `folder`, which ends with a slash,
// with a note. Training state stays if there is nothing else.
void keep_model_files(const std::string& folder, std::vector<InputFile>& files,
                      const Context& context);

// Whether the file has weights of its own beside those that the folder's config.json describes,
// such as an adapter or an extra head. Its loader looks for it by name.
bool is_side_weights(const std::string& folder, const std::string& name);

// After keep_model_files(), for ReadOptions::for_model_folder.
void require_one_model(const std::string& folder, std::vector<InputFile>& files,
                       const Context& context);

}  // namespace tensorctl
