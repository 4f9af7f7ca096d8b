#include "ops/gather/boxes.h"

#include <algorithm>
#include <numeric>

#include "core/checked.h"
#include "core/shape.h"

namespace tensorctl {

Box Box::part(size_t side, int64_t first, int64_t count) const {
  Box box = *this;
  Side& cut = box.sides[side];
  box.origin[cut.axis] += first * cut.step;
  box.to += first * cut.to;
  cut.count = count;
  if (count == 1) box.sides.erase(box.sides.begin() + static_cast<std::ptrdiff_t>(side));
  return box;
}

Box box_at(const Geometry& geometry, const Shape& first, const Shape& counts) {
  Box box{.origin = Shape(geometry.extents.size(), 0)};
  const Shape strides = row_major_strides(counts);
  for (size_t i = 0; i < counts.size(); ++i) {
    const PhysicalAxis& axis = geometry.axes[i];
    box.origin[axis.axis] += first[i] * axis.step;
    if (counts[i] > 1) box.sides.push_back({axis.axis, counts[i], axis.step, strides[i]});
  }
  return box;
}

std::vector<Box> boxes_of(const Geometry& geometry, Range elements) {
  const Shape shape = geometry.physical_shape();
  std::vector<Box> boxes;
  for (int64_t at = elements.offset; at < elements.end();) {
    // From the fastest axis outward, take as much as is whole.
    const Shape first = unravel(at, shape);
    Shape counts(shape.size(), 1);
    int64_t volume = 1;
    for (size_t i = shape.size(); i-- > 0;) {
      counts[i] = std::min(shape[i] - first[i], (elements.end() - at) / volume);
      volume *= counts[i];
      if (counts[i] < shape[i]) break;
    }
    boxes.push_back(box_at(geometry, first, counts));
    boxes.back().to = at - elements.offset;
    at += volume;
  }
  return boxes;
}

void split_at_padding(const Box& box, const Shape& extents,
                      const std::function<void(const Box& part, bool is_padding)>& visit) {
  Shape last = box.origin;
  for (const Side& side : box.sides) last[side.axis] += (side.count - 1) * side.step;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (box.origin[axis] >= extents[axis]) return visit(box, true);
  }
  // Sides come slowest first, so this finds the one with the longest step on its axis.
  const auto side = std::find_if(box.sides.begin(), box.sides.end(),
                                 [&](const Side& s) { return last[s.axis] >= extents[s.axis]; });
  if (side == box.sides.end()) return visit(box, false);

  // Along it come steps that are all data, at most one that is mixed, and steps of padding.
  const int64_t room = extents[side->axis] - box.origin[side->axis];
  const int64_t inner = last[side->axis] - box.origin[side->axis] - (side->count - 1) * side->step;
  const int64_t whole = ceil_div(std::max<int64_t>(0, room - inner), side->step);
  const int64_t touched = std::min(side->count, ceil_div(room, side->step));
  int64_t first = 0;
  for (const int64_t end : {whole, touched, side->count}) {
    if (end > first) {
      split_at_padding(box.part(side - box.sides.begin(), first, end - first), extents, visit);
    }
    first = end;
  }
}

int64_t split_into_words(Geometry& geometry, int64_t width) {
  const int64_t word = std::gcd(width, int64_t{16});
  if (word < width) {
    geometry.axes.push_back({.axis = geometry.extents.size(), .count = width / word});
    geometry.extents.push_back(width / word);
  }
  return word;
}

}  // namespace tensorctl
