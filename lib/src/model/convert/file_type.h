// Keeping GGUF's metadata true of weights that have changed.
#pragma once

#include "tensorctl/model.h"

namespace tensorctl {

// Makes GGUF's general.file_type name the type that most of the weights now have.
void update_file_type(ModelBatch& batch);

}  // namespace tensorctl
