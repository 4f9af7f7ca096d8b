// One element at a time: the plain definition of every cast, which the vector kernels must equal.
// A "code" is the bit pattern of a real (not complex) element.
#pragma once

#include <cstdint>
#include <limits>

#include "core/bytes.h"
#include "core/dtype_table.h"
#include "tensorctl/transform.h"

namespace tensorctl {

// Holds every value of every dtype exactly, so a cast through it rounds once.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

struct CastCounts {
  std::int64_t overflowed = 0;
  std::int64_t flushed = 0;  // nonzero values that became zero without overflowing

  CastCounts& operator+=(const CastCounts& other) {
    overflowed += other.overflowed;
    flushed += other.flushed;
    return *this;
  }
  friend bool operator==(const CastCounts&, const CastCounts&) = default;
};

inline uint64_t load_code(const uint8_t* from, int64_t width) {
  uint64_t code = 0;
  std::memcpy(&code, from, width);
  return code;
}

Exact decode_real(const DTypeRow& dtype, std::uint64_t code);

// Overflow::kError codes as kAllow does; it is for the caller to act on the count.
std::uint64_t encode_real(const DTypeRow& dtype, Exact value, Overflow policy, CastCounts& counts);

// Casts `count` elements of DTypeRow::width() bytes each. Between complex types, each part counts
// as a value.
CastCounts cast_reference(const DType& from, const DType& to, Overflow policy,
                          const std::uint8_t* in, std::uint8_t* out, std::int64_t count);

// Unlike std::hypot, the same on every machine. NaN if either part is.
double magnitude(double real, double imaginary);

}  // namespace tensorctl
