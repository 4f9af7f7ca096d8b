// Payloads as kernels want them: little-endian, and at least a byte an element.
#pragma once

#include "pipeline/payload.h"

namespace tensorctl {

// The tensor's payload with DTypeRow::width() bytes for each element, padding included.
PayloadPtr unpacked(const Tensor& tensor);

// The inverse.
PayloadPtr packed(PayloadPtr elements, const DType& dtype);

struct PackedSource {
  PayloadPtr payload;
  int64_t bits = 0;
};

// What a result of unpacked() unpacks, so that a gather can fetch just the elements it wants.
std::optional<PackedSource> packed_source(const Payload& elements);

// The values in logical order, unpacked. `job` names what needs them, for the error if the dtype
// has none.
PayloadPtr values_of(const Tensor& tensor, std::string_view job);

// As values_of, in whatever order is cheapest.
PayloadPtr unordered_values_of(const Tensor& tensor, std::string_view job);

// Big-endian elements as little-endian ones. Each half of a complex value is a word of its own.
PayloadPtr from_big_endian(PayloadPtr payload, const DType& dtype);

}  // namespace tensorctl
