#include "core/shape.h"

#include <algorithm>

#include "core/checked.h"
#include "core/strings.h"

namespace tensorctl {

std::int64_t element_count(const Shape& shape) {
  // The other extents of an empty shape must not overflow either: strides multiply them.
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail(ErrorKind::kUsage, "the shape {} has a negative extent", to_string(shape));
    empty = empty || extent == 0;
    if (__builtin_mul_overflow(count, std::max<std::int64_t>(extent, 1), &count)) {
      fail(ErrorKind::kLimit, "the shape {} has more elements than 64 bits can count",
           to_string(shape));
    }
  }
  return empty ? 0 : count;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const std::int64_t extent : shape) {
    if (text.size() > 1) text += ',';
    text += std::to_string(extent);
  }
  return text + "]";
}

Shape parse_shape(std::string_view text) {
  std::string_view list = trim(text);
  if ((list.starts_with('[') && list.ends_with(']')) ||
      (list.starts_with('(') && list.ends_with(')'))) {
    list = trim(list.substr(1, list.size() - 2));
  }
  if (list.size() > 1 && list.back() == ',') list.remove_suffix(1);
  Shape shape;
  if (list.empty()) return shape;
  for (const std::string_view item : split(list, list.find('x') != list.npos ? 'x' : ',')) {
    const auto extent = parse_integer(trim(item));
    if (!extent) {
      fail(ErrorKind::kUsage, "{} is not a list of integers; write it like 2,3,5", quote(text));
    }
    shape.push_back(*extent);
  }
  return shape;
}

std::int64_t array_bytes(const DType& dtype, const Shape& shape) {
  const std::int64_t count = element_count(shape);
  if (dtype.block() > 1 && (shape.empty() || shape.back() % dtype.block() != 0)) {
    fail(ErrorKind::kUsage,
         "{} comes in blocks of {} elements, so the last axis of {} must be a multiple of that",
         dtype.name(), dtype.block(), to_string(shape));
  }
  return ceil_div(checked_mul(count / dtype.block(), dtype.bits()), 8);
}

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size());
  std::int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = checked_mul(stride, std::max<std::int64_t>(shape[axis], 1));
  }
  return strides;
}

Shape unravel(std::int64_t position, const Shape& shape) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return index;
}

std::string at_index(std::int64_t position, const Shape& shape) {
  const std::string index = to_string(unravel(position, shape));
  return shape.empty() ? "" : " at index " + index.substr(1, index.size() - 2);
}

int axis_of(const Shape& shape, std::int64_t axis) {
  const std::int64_t rank = std::ssize(shape);
  if (axis < -rank || axis >= rank) {
    fail(ErrorKind::kUsage, "the shape {} has no axis {}; the first is 0, and the last -1",
         to_string(shape), axis);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> distinct_axes(const Shape& shape, const std::optional<Shape>& axes) {
  std::vector<int> result(axes ? axes->size() : shape.size());
  for (int i = 0; i < std::ssize(result); ++i) result[i] = axes ? axis_of(shape, (*axes)[i]) : i;
  std::ranges::sort(result);
  if (const auto twice = std::ranges::adjacent_find(result); twice != result.end())
    fail(ErrorKind::kUsage, "axis {} is given twice; keep one", *twice);
  return result;
}

bool has_free_extent(const Shape& shape) {
  const auto free = std::count(shape.begin(), shape.end(), -1);
  if (free > 1 || std::any_of(shape.begin(), shape.end(), [](auto n) { return n < -1; })) {
    fail(ErrorKind::kUsage, "the shape {} may have one -1, and no other negative extent",
         to_string(shape));
  }
  return free == 1;
}

std::optional<Shape> fit_shape(Shape shape, std::int64_t elements) {
  if (has_free_extent(shape)) {
    std::int64_t& free = *std::find(shape.begin(), shape.end(), -1);
    free = 1;
    const std::int64_t known = element_count(shape);
    if (known == 0) return {};
    free = elements / known;
  }
  if (element_count(shape) != elements) return {};
  return shape;
}

}  // namespace tensorctl
