// Merging one tensor of several models, as mergekit does.
#pragma once

#include "tensorctl/merging.h"

namespace tensorctl {

struct MergeRecipe {
  MergeMethod method = MergeMethod::kLinear;
  std::vector<double> weights;  // for each model
  double density = 1;
};

// The tensors are floats of one shape. The last is the base, if the method has one. The result is
// float32, or float64 if any of them is.
Tensor merged_tensor(const std::vector<Tensor>& tensors, const MergeRecipe& recipe);

}  // namespace tensorctl
