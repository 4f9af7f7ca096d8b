#include "ops/gather/repack.h"

#include <algorithm>

#include "core/dtype_table.h"
#include "core/fail.h"

#include "core/tensor.h"
#include "ops/gather/gather.h"
#include "ops/gather/slice.h"
#include "ops/values/elements.h"

namespace tensorctl {
namespace {

void apply_permutation(const std::vector<int>& order, Shape& shape, Addressing& addressing) {
  const auto rank = static_cast<int>(shape.size());
  std::vector<bool> used(shape.size());
  Shape extents;
  std::vector<AxisAddress> axes;
  for (const int given : order) {
    const int axis = given < 0 ? given + rank : given;
    if (axis < 0 || axis >= rank || used[axis]) break;
    used[axis] = true;
    extents.push_back(shape[axis]);
    axes.push_back(addressing.axes[axis]);
  }
  if (order.size() != shape.size() || extents.size() != shape.size()) {
    fail(ErrorKind::kUsage,
         "{} is not a permutation of the {} axes of the shape {}; name each once, counting from 0",
         to_string(Shape(order.begin(), order.end())), rank, to_string(shape));
  }
  shape = std::move(extents);
  addressing.axes = std::move(axes);
}

// A block-quantized tensor moves as a tensor of whole blocks.
void count_in_blocks(const DType& dtype, Shape& shape, Addressing& addressing) {
  const int64_t block = dtype.block();
  const AxisAddress last = addressing.axes.empty() ? AxisAddress{} : addressing.axes.back();
  if (last.stride != 1 || last.step != 1 || last.start % block != 0 || shape.back() % block != 0) {
    fail(ErrorKind::kUnsupported,
         "{} comes in blocks of {} along the last axis; keep that axis last, and slice it only at "
         "multiples of {} with step 1",
         dtype.name(), block, block);
  }
  addressing.base /= block;
  for (AxisAddress& axis : addressing.axes) axis.stride /= block;
  addressing.axes.back() = {.stride = 1, .start = last.start / block};
  shape.back() /= block;
}

int64_t stored_elements(const Tensor& tensor) {
  return element_count(physical_shape(tensor.shape, tensor.layout));
}

}  // namespace

Tensor gathered(const Tensor& source, Shape shape, const Layout& layout, Addressing addressing,
                Verify verify) {
  Tensor result = source;
  result.shape = shape;
  result.layout = layout;
  result.layout_is_incidental = false;
  Geometry geometry = geometry_of(shape, layout);
  payload_of(source);
  if (!geometry.has_padding() && is_identity(geometry, addressing, stored_elements(source))) {
    checked_nbytes(result);
    return result;
  }
  if (source.dtype.block() > 1) {
    count_in_blocks(source.dtype, shape, addressing);
    geometry = geometry_of(shape, layout);
  }
  checked_nbytes(result);
  const int64_t width = source.dtype.row().width();
  result.payload =
      packed(gather(unpacked(source), addressing, geometry, width, verify), source.dtype);
  return result;
}

Tensor repack(const Tensor& tensor, const RepackOptions& options) {
  return with_error_context(tensor, [&] {
    Shape shape = tensor.shape;
    Addressing addressing = addressing_of(shape, tensor.layout);
    apply_slice(options.slice, shape, addressing);
    if (options.permute) apply_permutation(*options.permute, shape, addressing);
    // A checksum covers the whole payload, and a small slice should not cost a pass over that.
    const bool whole = element_count(shape) == element_count(tensor.shape);
    const Layout layout = options.to ? *options.to : Layout::row_major(shape.size());
    return gathered(tensor, std::move(shape), layout, std::move(addressing),
                    whole ? Verify::kChecksum : Verify::kNothing);
  });
}

Tensor logical(const Tensor& tensor) {
  return tensor.layout.is_row_major() ? tensor : repack(tensor, {});
}

}  // namespace tensorctl
