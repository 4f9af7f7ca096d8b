// Vector kernels between float32 and everything narrower. Packed dtypes take a byte an element.
// Each equals cast_reference, and none needs aligned data.
#pragma once

#include "core/bytes.h"
#include "core/scalar.h"

namespace tensorctl {

// From a float of at most 16 bits, or from bool or an integer of at most 16 bits. It is exact.
void widen_to_float32(const DTypeRow& from, const uint8_t* in, uint8_t* out, int64_t count);

// To a float or an integer of at most 16 bits, or to int32.
CastCounts narrow_from_float32(const DTypeRow& to, Overflow policy, const uint8_t* in, uint8_t* out,
                               int64_t count);

}  // namespace tensorctl
