// Subclasses of torch.Tensor that wrap other tensors, and change what those mean.
#pragma once

#include "tensorctl/tensor.h"
#include "torch/pickle.h"

namespace tensorctl {

struct Subclass {
  std::optional<Value> local_tensor;  // a DTensor's data; its other tensors are only its mesh
  std::optional<RankPiece> piece;
  std::string scheme;  // of quantization
};

// `arguments` are those of _rebuild_from_type_v2. Any other subclass gives an empty result.
Subclass describe_subclass(Value arguments);

// For each tensor that is found within the subclass.
void label_from_subclass(Tensor& tensor, const Subclass& subclass);

}  // namespace tensorctl
