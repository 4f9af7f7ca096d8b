// A tensor that is put together from boxes of itself, as the ranks of a training run hold them.
#pragma once

#include "tensorctl/tensor.h"

namespace tensorctl {

struct Chunk {
  Shape offsets;  // of its first element in the whole
  Tensor tensor;  // in any layout
};

// Lazy and row-major. `whole` is the description. Throws, naming the place, unless the chunks cover
// each element once; but of several with the very same box, which are replicas, the first is taken.
Tensor assembled(Tensor whole, std::vector<Chunk> chunks);

}  // namespace tensorctl
