// A layout applied to a shape: the axes of the C array that holds the elements.
#pragma once

#include <cstdint>
#include <vector>

#include "tensorctl/tensor.h"

namespace tensorctl {

// One axis of the physical array. A step along it adds `step` to the index on logical `axis`.
struct PhysicalAxis {
  size_t axis = 0;
  std::int64_t count = 1;
  std::int64_t step = 1;
};

struct Geometry {
  Shape extents;                   // the logical shape, left-padded to the rank of the tag
  std::vector<PhysicalAxis> axes;  // slowest first

  Shape physical_shape() const;
  bool has_padding() const;
  // The row-major logical position of the element stored at `offset`, which is not padding.
  std::int64_t logical_position(std::int64_t offset) const;
};

// Throws if the layout does not fit the shape.
Geometry geometry_of(const Shape& shape, const Layout& layout);

// Writes a tag with `letters[i]` for logical axis i in terms of a, b, c..., and checks it.
// Errors show the tag as it was typed.
std::string canonical_tag(std::string_view typed, std::string_view letters);

}  // namespace tensorctl
