#include "ops/gather/broadcast.h"

#include "ops/gather/addressing.h"
#include "ops/gather/repack.h"

namespace tensorctl {

std::optional<Shape> common_shape(const Shape& a, const Shape& b) {
  Shape result = a.size() > b.size() ? a : b;
  const Shape& other = a.size() > b.size() ? b : a;
  auto extent = result.rbegin();
  for (auto next = other.rbegin(); next != other.rend(); ++next, ++extent) {
    if (*extent == 1) *extent = *next;
    if (*next != 1 && *next != *extent) return {};
  }
  return result;
}

Tensor broadcast_to(const Tensor& tensor, const Shape& shape) {
  Addressing addressing = addressing_of(tensor.shape, tensor.layout);
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    if (tensor.shape[axis] == 1) addressing.axes[axis] = {};
  }
  addressing.axes.insert(addressing.axes.begin(), shape.size() - tensor.shape.size(), {});
  return gathered(tensor, shape, Layout::row_major(shape.size()), addressing, Verify::kChecksum);
}

}  // namespace tensorctl
