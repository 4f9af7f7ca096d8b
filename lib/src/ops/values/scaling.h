// Values that are (code - zero point) * scale, with one scale for each block of a grid. A scale for
// the whole tensor, for a row or for a channel is just a coarser grid.
#pragma once

#include "tensorctl/tensor.h"

namespace tensorctl {

struct Grid {
  Shape shape;  // of the tensor; never a scalar
  Shape block;  // its extents that share a scale

  // Blocks along each axis. The last of each may be short.
  Shape counts() const;
};

// One scale for everything.
Grid whole_grid(const Shape& shape);

// float32. `scale`, and `zero` unless it is null, have an element for each block, in row-major
// order.
Tensor scaled(const Tensor& codes, const Grid& grid, const Tensor& scale, const Tensor* zero);

}  // namespace tensorctl
