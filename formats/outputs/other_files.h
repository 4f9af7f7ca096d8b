// The files of a model folder that hold no tensors: its configuration, tokenizer and licence.
#pragma once

#include "tensorctl/files.h"

namespace tensorctl {

// The folder, as folder_of gives it, of an input that is a folder or a shard index.
std::optional<std::string> source_folder(const std::string& input);

// That of ModelFolderOptions::config_from, if it is set. Throws if it is no folder.
std::optional<std::string> config_folder(const ModelFolderOptions& options);

// What to copy from that folder and then the sources'. Of two files with one name, the first wins.
// The files that `tensors` come from are never among them.
std::vector<CopiedFile> other_files(const ModelFolderOptions& options,
                                    const std::vector<Tensor>& tensors, const Context& context);

}  // namespace tensorctl
