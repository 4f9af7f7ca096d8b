// One element at a time: the plain definition of every cast, which the vector kernels must equal,
// and elements as text. A "code" is the bit pattern of a real (not complex) element.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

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

Exact decode_real(const DTypeRow& dtype, std::uint64_t code);

// Overflow::kError codes as kAllow does; it is for the caller to act on the count.
std::uint64_t encode_real(const DTypeRow& dtype, Exact value, Overflow policy, CastCounts& counts);

// Casts `count` elements of DTypeRow::width() bytes each. Between complex types, each part counts
// as a value.
CastCounts cast_reference(const DType& from, const DType& to, Overflow policy,
                          const std::uint8_t* in, std::uint8_t* out, std::int64_t count);

// The shortest text that reads back as the same value.
std::string format_real(const DTypeRow& dtype, std::uint64_t code);

// As format_real; a complex value is "1.5-2j".
std::string format_element(const DType& dtype, const std::uint8_t* element);

// An integer exactly, and anything else ("1e-3", "nan", "-inf") as the nearest float64.
std::optional<Exact> parse_number(std::string_view text);

}  // namespace tensorctl
