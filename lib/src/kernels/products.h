// The matrix product.
#pragma once

#include "core/bytes.h"

namespace tensorctl {

// out[rows, columns] = a[rows, depth] b[depth, columns]. The rows of `a` and `out` are dense.
// Nothing needs to be aligned, and no extent is 0.
struct Product {
  bool is_double = false;  // otherwise float32
  const uint8_t* a = nullptr;
  const uint8_t* b = nullptr;
  int64_t b_stride = 0;  // in elements
  uint8_t* out = nullptr;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
};

// It fuses multiplies and adds where the CPU can. On one CPU, an element's value does not depend on
// which others are computed with it.
void multiply_matrices(const Product& product);

}  // namespace tensorctl
