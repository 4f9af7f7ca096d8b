// The files of a model folder that hold no tensors: its configuration, tokenizer and licence.
#pragma once

#include "tensorctl/files.h"

namespace tensorctl {

// The folder, as folder_of gives it, of an input that is a folder or a shard index.
std::optional<std::string> source_folder(const std::string& input);

// What to copy from the sources' folders. Of two files with one name, the first wins. The files
// that `tensors` come from are never among them.
std::vector<CopiedFile> other_files(const ModelFolderOptions& options,
                                    const std::vector<Tensor>& tensors, const Context& context);

}  // namespace tensorctl
