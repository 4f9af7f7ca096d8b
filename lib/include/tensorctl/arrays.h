// Exchanging tensors with libraries that hold strided arrays in memory, such as NumPy and torch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "tensorctl/tensor.h"

namespace tensorctl {

// Little-endian elements. One of 2 or 4 bits has a byte to itself, and lies in its low bits.
struct Array {
  DType dtype;
  Shape shape;
  Shape strides;              // in elements, one for each axis; may be 0 or negative
  std::byte* data = nullptr;  // the element whose indices are all 0
  std::shared_ptr<const void> owner;
};

// The bytes that an element takes in an Array. Throws for a dtype that has no single elements.
std::int64_t element_bytes(const DType& dtype);

// A row-major tensor that reads the array where it lies, so the array must not change meanwhile.
Tensor from_array(std::string name, const Array& array);

// The logical values, aligned, for the caller alone to read and write. The strides follow the
// layout, unless that is blocked. Bytes that a local file has as they are come as a copy-on-write
// mapping, for which map_bytes() has a warning; any others are computed into new memory.
Array to_array(const Tensor& tensor, const Context& context = {});

}  // namespace tensorctl
