// A box is linear in the source as long as no digit of a blocked source axis carries. Where one
// would, the box is split, and the pieces are tried again:
//
//   - A side that is longer than the digit's period becomes two sides, "whole periods" and "within
//     one period". 64 channels read from blocks of 8 become 8 x 8.
//   - Otherwise the side is cut where the carry happens. That serves slices that start in the
//     middle of a block, and block sizes that do not divide each other.
#include "ops/gather/addressing.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "core/shape.h"

namespace tensorctl {
namespace {

// `shifts` has, for each side, what one step adds to the digit, which starts at `digit`.
void split_at_carry(const Box& box, const Shape& shifts, int64_t digit, int64_t size,
                    std::vector<Box>& pending) {
  size_t widest = 0;
  for (size_t i = 0; i < shifts.size(); ++i) {
    if (shifts[i] == 0) continue;
    const Side side = box.sides[i];
    const int64_t period = size / std::gcd(size, shifts[i]);
    if (side.count >= 2 * period) {
      const int64_t rest = side.count % period;
      if (rest > 0) pending.push_back(box.part(i, side.count - rest, rest));
      Box& periods = pending.emplace_back(box.part(i, 0, period));
      periods.sides.push_back(
          {side.axis, side.count / period, side.step * period, side.to * period});
      return;
    }
    if (std::abs(shifts[i]) > std::abs(shifts[widest])) widest = i;
  }
  const int64_t count = box.sides[widest].count;
  const int64_t room = shifts[widest] > 0 ? size - 1 - digit : digit;
  const int64_t head = std::min(room / std::abs(shifts[widest]) + 1, count - 1);
  pending.push_back(box.part(widest, head, count - head));
  pending.push_back(box.part(widest, 0, head));
}

// Adds one axis's terms to `move`. If it is not linear, adds smaller boxes to `pending` instead.
bool add_axis(const Box& box, size_t axis, const AxisAddress& address, Move& move,
              std::vector<Box>& pending) {
  int64_t index = address.start + box.origin[axis] * address.step;
  Shape steps(box.sides.size(), 0);
  for (size_t i = 0; i < steps.size(); ++i) {
    if (box.sides[i].axis == axis) steps[i] = box.sides[i].step * address.step;
  }
  for (const AxisAddress::Digit& block : address.blocks) {
    const int64_t digit = index % block.size;
    int64_t lowest = digit;
    int64_t highest = digit;
    Shape shifts(steps.size());
    for (size_t i = 0; i < steps.size(); ++i) {
      shifts[i] = steps[i] % block.size;
      (shifts[i] < 0 ? lowest : highest) += shifts[i] * (box.sides[i].count - 1);
      move.loops[i].from += shifts[i] * block.stride;
      steps[i] /= block.size;
    }
    if (lowest < 0 || highest >= block.size) {
      split_at_carry(box, shifts, digit, block.size, pending);
      return false;
    }
    move.from += digit * block.stride;
    index /= block.size;
  }
  move.from += index * address.stride;
  for (size_t i = 0; i < steps.size(); ++i) move.loops[i].from += steps[i] * address.stride;
  return true;
}

}  // namespace

int64_t AxisAddress::offset_of(int64_t index) const {
  index = start + index * step;
  int64_t offset = 0;
  for (const Digit& block : blocks) {
    offset += index % block.size * block.stride;
    index /= block.size;
  }
  return offset + index * stride;
}

Addressing addressing_of(const Shape& shape, const Layout& layout) {
  const Geometry geometry = geometry_of(shape, layout);
  const Shape strides = row_major_strides(geometry.physical_shape());
  const size_t rank = geometry.extents.size();
  std::vector<AxisAddress> axes(rank);
  for (size_t i = geometry.axes.size(); i-- > 0;) {
    AxisAddress& address = axes[geometry.axes[i].axis];
    if (i < rank) {
      address.stride = strides[i];
    } else {
      address.blocks.push_back({geometry.axes[i].count, strides[i]});
    }
  }
  return {.axes = {axes.end() - std::ssize(shape), axes.end()}};
}

Addressing strided_addressing(int64_t offset, const Shape& strides) {
  Addressing addressing{.base = offset};
  for (const int64_t stride : strides) addressing.axes.push_back({.stride = stride});
  return addressing;
}

void for_each_move(const Box& box, const Shape& extents, const Addressing& source,
                   const std::function<bool(Move&)>& visit) {
  std::vector<Box> pending;
  split_at_padding(box, extents, [&](const Box& part, bool is_padding) {
    if (!is_padding) pending.push_back(part);
  });
  std::reverse(pending.begin(), pending.end());
  while (!pending.empty()) {
    const Box next = std::move(pending.back());
    pending.pop_back();
    Move move{.from = source.base, .to = next.to};
    for (const Side& side : next.sides) move.loops.push_back({side.count, 0, side.to});
    bool linear = true;
    for (size_t axis = 0; linear && axis < source.axes.size(); ++axis) {
      linear = add_axis(next, axis, source.axes[axis], move, pending);
    }
    if (linear && !visit(move)) return;
  }
}

}  // namespace tensorctl
