// The two-dimensional transpose at the centre of copy_strided.
#pragma once

#include "kernels/loops.h"

namespace tensorctl {

// to[column * to_stride + row * width] = from[row * from_stride + column * width]
struct Transpose {
  int64_t width = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t from_stride = 0;
  int64_t to_stride = 0;
};

// Transposes once for each step of the loops `around`, or does nothing and returns false if no
// vector kernel fits the shape.
bool try_transpose(const Transpose& shape, const uint8_t* from, uint8_t* to, const Loops& around);

}  // namespace tensorctl
