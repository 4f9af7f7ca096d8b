// Boxes: the parts of a physical array that a loop nest can walk. Any range of any layout is a few
// boxes, and each box splits into a few that are all data or all padding.
#pragma once

#include <functional>

#include "core/geometry.h"
#include "pipeline/payload.h"

namespace tensorctl {

// One loop of a box. Each step adds `step` to the index on logical `axis`, and `to` elements to
// the position in the block being filled.
struct Side {
  size_t axis = 0;
  int64_t count = 1;
  int64_t step = 1;
  int64_t to = 0;
};

struct Box {
  Shape origin;  // the logical index of the first element
  int64_t to = 0;
  std::vector<Side> sides;  // each of two steps or more

  // The part with `count` steps along sides[side], from step `first` on.
  Box part(size_t side, int64_t first, int64_t count) const;
};

// `counts` elements along each physical axis from the index `first`, laid out densely.
Box box_at(const Geometry& geometry, const Shape& first, const Shape& counts);

// The boxes that make up a range of elements, positioned relative to its start.
std::vector<Box> boxes_of(const Geometry& geometry, Range elements);

void split_at_padding(const Box& box, const Shape& extents,
                      const std::function<void(const Box& part, bool is_padding)>& visit);

// Kernels and blocks deal in words of at most 16 bytes. An element of another width becomes one
// more, innermost, axis of the geometry. Returns the word's width.
int64_t split_into_words(Geometry& geometry, int64_t width);

}  // namespace tensorctl
