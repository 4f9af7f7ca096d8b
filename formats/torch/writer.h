// Writes a flat state dict that torch.load(weights_only=True, mmap=True) accepts, or an input's
// tree.
#pragma once

#include "format.h"

namespace tensorctl {

bool torch_holds(const DType& dtype);
void check_for_torch(const Tensor& tensor);
void write_checkpoint(const Bundle& bundle, const Writing& writing);

}  // namespace tensorctl
