#include "show/edges.h"

#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/shape.h"
#include "ops/gather/slice.h"
#include "ops/values/elements.h"
#include "pipeline/spool.h"

namespace tensorctl {
namespace {

// Each may bring a block of 256 values with it.
constexpr int64_t kMostPicked = 1 << 15;

// The fewest whole bytes that hold whole elements.
struct Unit {
  int64_t bytes = 1;
  int64_t elements = 1;
};

Unit unit_of(const DType& dtype) {
  if (dtype.row().is_packed()) return {1, 8 / dtype.bits()};
  return {dtype.bits() / 8, dtype.block()};
}

int64_t offset_of(const Addressing& addressing, const Shape& index) {
  int64_t offset = addressing.base;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    offset += addressing.axes[axis].offset_of(index[axis]);
  }
  return offset;
}

}  // namespace

Edges::Edges(const Shape& shape, const std::optional<Elision>& elision)
    : whole_(shape), shown_(shape) {
  if (!elision || element_count(shape) <= elision->threshold) return;
  edge_ = elision->edge;
  if (edge_ < 1) fail(ErrorKind::kUsage, "the edge must be at least 1, not {}", edge_);
  for (int64_t& extent : shown_) {
    if (extent - edge_ > edge_) extent = 2 * edge_;
  }
}

Shape Edges::index_of(int64_t number) const {
  Shape index = unravel(number, shown_);
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (index[axis] >= edge_) index[axis] += whole_[axis] - shown_[axis];
  }
  return index;
}

int64_t Edges::position_of(int64_t number) const {
  const Shape index = index_of(number);
  int64_t position = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    position = position * whole_[axis] + index[axis];
  }
  return position;
}

int64_t Edges::count_before(int64_t position) const {
  int64_t low = 0;
  for (int64_t high = count(); low < high;) {
    const int64_t middle = low + (high - low) / 2;
    if (position_of(middle) < position) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

PayloadPtr pick_edges(const Tensor& tensor, const Slice& slice, const Edges& edges,
                      const Context& context) {
  const int64_t count = edges.count();
  if (count == 0 || count > kMostPicked || count == element_count(tensor.shape)) return nullptr;
  const std::optional<Mapping> stored = tensor.payload->map(context, Verify::kNothing);
  if (!stored) return nullptr;

  Shape shape = tensor.shape;
  Addressing addressing = addressing_of(shape, tensor.layout);
  apply_slice(slice, shape, addressing);

  // The units that hold the elements are copied into a vector, which is decoded as any other.
  const Unit unit = unit_of(tensor.dtype);
  std::string units;
  int64_t copied = 0;
  int64_t last = -1;
  std::vector<int64_t> places;
  for (int64_t number = 0; number < count; ++number) {
    const int64_t offset = offset_of(addressing, edges.index_of(number));
    if (offset / unit.elements != last) {
      last = offset / unit.elements;
      units += text_of(stored->bytes.subspan(last * unit.bytes, unit.bytes));
      ++copied;
    }
    places.push_back((copied - 1) * unit.elements + offset % unit.elements);
  }
  if (stored->check_unchanged) stored->check_unchanged();

  const Tensor vector = with_values({.name = tensor.name,
                                     .dtype = tensor.dtype,
                                     .shape = {copied * unit.elements},
                                     .layout = Layout::row_major(1),
                                     .payload = memory_payload(std::move(units))});
  const Mapping values = addressable(context, unpacked(vector), Verify::kNothing);
  const int64_t width = vector.dtype.row().width();
  std::string picked;
  for (const int64_t place : places) picked += text_of(values.bytes.subspan(place * width, width));
  return memory_payload(std::move(picked));
}

}  // namespace tensorctl
