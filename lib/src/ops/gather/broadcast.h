// NumPy's broadcasting.
#pragma once

#include <optional>

#include "tensorctl/tensor.h"

namespace tensorctl {

// Nothing unless, from the last axis on, the extents are equal or 1.
std::optional<Shape> common_shape(const Shape& a, const Shape& b);

// Row-major. `shape` is one that the tensor broadcasts to.
Tensor broadcast_to(const Tensor& tensor, const Shape& shape);

}  // namespace tensorctl
