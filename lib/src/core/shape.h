// Shape arithmetic that the library shares.
#pragma once

#include <cstdint>
#include <optional>

#include "tensorctl/tensor.h"

namespace tensorctl {

// Bytes that a row-major array takes. Throws on overflow, or if rows are not whole blocks.
std::int64_t array_bytes(const DType& dtype, const Shape& shape);

// In elements. An empty axis counts as 1, as in torch.
Shape row_major_strides(const Shape& shape);

// The index, an entry an axis, of the element at row-major `position`.
Shape unravel(std::int64_t position, const Shape& shape);

// For a message: " at index 1,2", or nothing for a scalar.
std::string at_index(std::int64_t position, const Shape& shape);

// Counted from 0. Throws unless the shape has it; -1 is the last.
int axis_of(const Shape& shape, std::int64_t axis);

// The same for several, sorted; all if none are given. Throws if one is given twice.
std::vector<int> distinct_axes(const Shape& shape, const std::optional<Shape>& axes);

// Whether the shape has a -1. Throws on two of them, or on any other negative extent.
bool has_free_extent(const Shape& shape);

// `shape` with its -1, if any, worked out. Nothing unless it then holds `elements`.
std::optional<Shape> fit_shape(Shape shape, std::int64_t elements);

}  // namespace tensorctl
