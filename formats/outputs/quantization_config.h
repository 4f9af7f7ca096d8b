// The quantization_config under which transformers loads weights that have just been quantized.
#pragma once

#include "tensorctl/tensor.h"

namespace tensorctl {

// Indented JSON, from the tensors' names and dtypes. Empty if none has a scale.
std::string quantization_config_for(const std::vector<Tensor>& tensors);

}  // namespace tensorctl
