// Casts between any two dtypes that have values, built from the vector kernels.
#pragma once

#include "core/bytes.h"
#include "core/scalar.h"

namespace tensorctl {

// Equals cast_reference. The dtypes differ, and packed ones take a byte an element.
CastCounts cast_elements(const DType& from, const DType& to, Overflow policy, const uint8_t* in,
                         uint8_t* out, int64_t count);

}  // namespace tensorctl
