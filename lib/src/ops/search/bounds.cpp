// Upper bounds on the shapes that depend on data.
#include "ops/search/bounds.h"

#include <algorithm>

#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/strings.h"
#include "ops/gather/broadcast.h"

namespace tensorctl {
namespace {

BoundedShape at_most(int64_t count) { return {{count}, {true}}; }

}  // namespace

bool BoundedShape::admits(const Shape& shape) const {
  if (shape.size() != extents.size()) return false;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (symbolic.at(i) ? shape[i] > extents[i] : shape[i] != extents[i]) return false;
  }
  return true;
}

std::optional<int64_t> fixed_rows(const Tensor& tensor, const NonzeroOptions& options) {
  if (options.size.value_or(0) < 0 || options.limit.value_or(0) < 0) {
    fail(ErrorKind::kUsage, "a size or a limit cannot be negative");
  }
  return options.size_is_bound ? element_count(tensor.shape) : options.size;
}

Shape masked_shape(const Tensor& tensor, const Tensor& mask) {
  return with_error_context(mask, [&] {
    if (mask.dtype.kind() != DTypeKind::kBool) {
      fail(ErrorKind::kUsage, "a mask must be bool, but this is {}; cast it with `cast()=bool`",
           mask.dtype.name());
    }
    if (std::optional<Shape> shape = common_shape(tensor.shape, mask.shape))
      return *std::move(shape);
    fail(ErrorKind::kUsage,
         "the mask's shape {} does not broadcast with the shape {} of {}; counted from the last "
         "axis, extents must be equal or 1",
         to_string(mask.shape), to_string(tensor.shape), quote(tensor.name));
  });
}

std::vector<Bound> nonzero_bound(const Tensor& tensor, const NonzeroOptions& options) {
  const DType index = builtin_dtype("int64");
  const int64_t count = element_count(tensor.shape);
  const std::optional<int64_t> fixed = fixed_rows(tensor, options);
  const int64_t rows = fixed.value_or(std::min(count, options.limit.value_or(count)));
  if (!options.as_tuple) {
    return {{tensor.name, index, {{rows, std::ssize(tensor.shape)}, {!fixed, false}}}};
  }
  std::vector<Bound> vectors;
  for (size_t axis = 0; axis < std::max<size_t>(1, tensor.shape.size()); ++axis) {
    vectors.push_back({tensor.name + "." + std::to_string(axis), index, {{rows}, {!fixed}}});
  }
  return vectors;
}

std::vector<Bound> unique_bound(const Tensor& tensor, bool counts) {
  const BoundedShape shape = at_most(element_count(tensor.shape));
  std::vector<Bound> bounds = {{tensor.name, tensor.dtype, shape}};
  if (counts) bounds.push_back({tensor.name + ".counts", builtin_dtype("int64"), shape});
  return bounds;
}

Bound masked_select_bound(const Tensor& tensor, const Tensor& mask) {
  return {tensor.name, tensor.dtype, at_most(element_count(masked_shape(tensor, mask)))};
}

Tensor result_within(const Bound& bound, int64_t rows, const Tensor& source, PayloadPtr payload) {
  Shape shape = bound.shape.extents;
  if (bound.shape.symbolic[0]) shape[0] = rows;
  return {.name = bound.name,
          .dtype = bound.dtype,
          .shape = shape,
          .layout = Layout::row_major(shape.size()),
          .device = source.device,
          .payload = std::move(payload),
          .source = source.source};
}

}  // namespace tensorctl
