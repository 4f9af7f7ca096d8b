// Where a gather finds each element in its source. Any layout, sliced and permuted, is one
// Addressing, as is any strided or broadcast view. Everything here counts elements.
#pragma once

#include "kernels/strided.h"
#include "ops/gather/boxes.h"

namespace tensorctl {

// Index i of the result is index start + i * step of the source. That number is split into one
// digit for each block, and what remains is multiplied by `stride`.
struct AxisAddress {
  struct Digit {
    int64_t size;
    int64_t stride;
  };
  int64_t stride = 0;
  std::vector<Digit> blocks;  // innermost first
  int64_t start = 0;
  int64_t step = 1;

  int64_t offset_of(int64_t index) const;
};

struct Addressing {
  int64_t base = 0;
  std::vector<AxisAddress> axes;
};

Addressing addressing_of(const Shape& shape, const Layout& layout);
Addressing strided_addressing(int64_t offset, const Shape& strides);

// A box whose source offsets are linear in its steps.
struct Move {
  int64_t from = 0;
  int64_t to = 0;
  Loops loops;
};

// Splits the data of `box` into moves, leaving out padding, until `visit` returns false.
void for_each_move(const Box& box, const Shape& extents, const Addressing& source,
                   const std::function<bool(Move&)>& visit);

}  // namespace tensorctl
