// Keeping a model folder's config true to its weights.
#pragma once

#include "tensorctl/files.h"

namespace tensorctl {

// `tensors` are those of the model in the subfolder `prefix`, which may be empty. Its config.json
// among `copies` gets a content if it has to change, and its quantization's own files may be
// removed.
void follow_weights(const std::string& prefix, const std::vector<Tensor>& tensors,
                    const ModelFolderOptions& options, std::vector<CopiedFile>& copies,
                    const Context& context);

}  // namespace tensorctl
