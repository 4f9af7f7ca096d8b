// TFLite's sparse tensors.
#pragma once

#include "edge/flat_file.h"

namespace tensorctl {

// Gives `tensor`, whose payload is the stored values, its dense one. It may become unreadable.
void make_dense(Tensor& tensor, const FlatTable& sparsity);

}  // namespace tensorctl
