// The steps of the casts that pass through float64 or through 64-bit integers. Packed dtypes take
// a byte an element, and no data needs to be aligned.
#pragma once

#include "core/bytes.h"
#include "core/scalar.h"

namespace tensorctl {

// How to round when the result is only a way station.
enum class Rounding {
  kNearest,
  // An inexact result gets an odd last bit. Rounding that again, to at least two bits fewer,
  // gives what one rounding of the original would.
  kToOdd,
};

// From bool or any integer. uint64 keeps its bits; everything else becomes an int64.
void integer_to_int64(const DTypeRow& from, const uint8_t* in, uint8_t* out, int64_t count);

// `is_signed` tells int64 input from uint64.
CastCounts int64_to_integer(bool is_signed, const DTypeRow& to, Overflow policy, const uint8_t* in,
                            uint8_t* out, int64_t count);
void int64_to_float64(bool is_signed, Rounding rounding, const uint8_t* in, uint8_t* out,
                      int64_t count);

void float32_to_float64(const uint8_t* in, uint8_t* out, int64_t count);
// Rounding to odd counts nothing: it never gives zero or infinity for another value.
CastCounts float64_to_float32(Rounding rounding, Overflow policy, const uint8_t* in, uint8_t* out,
                              int64_t count);
CastCounts float64_to_integer(const DTypeRow& to, const uint8_t* in, uint8_t* out, int64_t count);

}  // namespace tensorctl
