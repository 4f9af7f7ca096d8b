#include "core/scalar.h"

#include <algorithm>

#include <cmath>
#include <cstdlib>

namespace tensorctl {
namespace {

constexpr Exact kNan = std::numeric_limits<Exact>::quiet_NaN();
constexpr Exact kInfinity = std::numeric_limits<Exact>::infinity();

Exact decode_float(const FloatFormat& format, uint64_t code) {
  const uint64_t magnitude = code & format.magnitude_mask();
  const bool negative = (code & format.sign_bit()) != 0;
  if (format.has_infinity() && magnitude == format.infinity_code()) {
    return negative ? -kInfinity : kInfinity;
  }
  if (magnitude > format.max_code()) return kNan;
  if (negative && magnitude == 0 && !format.has_negative_zero()) return kNan;
  const uint64_t hidden_bit = uint64_t{1} << format.mantissa_bits;
  const int exponent = static_cast<int>(magnitude >> format.mantissa_bits);
  const bool subnormal = exponent == 0 && format.has_zero();
  const uint64_t significand = (magnitude & (hidden_bit - 1)) | (subnormal ? 0 : hidden_bit);
  const Exact value = std::ldexp(static_cast<Exact>(significand),
                                 (subnormal ? 1 : exponent) - format.bias - format.mantissa_bits);
  return negative ? -value : value;
}

// The code of the nearest magnitude, as if the exponent had no upper bound.
Exact round_magnitude(const FloatFormat& format, Exact magnitude) {
  if (magnitude == 0 || std::isinf(magnitude)) return magnitude;
  if (!format.has_zero()) {
    const int exponent = std::ilogb(magnitude);
    const bool up = std::ldexp(magnitude, -exponent) >= 1.5L;
    return std::max(0, exponent + format.bias + (up ? 1 : 0));
  }
  const int exponent = std::max(std::ilogb(magnitude), 1 - format.bias);
  // The hidden bit of `significand` adds the missing 1 to the exponent field.
  const Exact significand = std::rint(std::ldexp(magnitude, format.mantissa_bits - exponent));
  return std::ldexp(static_cast<Exact>(exponent + format.bias - 1), format.mantissa_bits) +
         significand;
}

uint64_t encode_float(const FloatFormat& format, Exact value, Overflow policy, CastCounts& counts) {
  if (std::isnan(value)) {
    if (!format.has_nan()) ++counts.overflowed;
    return format.nan_code();
  }
  const uint64_t sign = std::signbit(value) ? format.sign_bit() : 0;
  if (std::isinf(value) && format.has_infinity()) return sign | format.infinity_code();
  const Exact rounded = round_magnitude(format, std::fabs(value));
  const bool below_range = !format.has_zero() && value <= 0;
  if (below_range || rounded > static_cast<Exact>(format.max_code())) {
    ++counts.overflowed;
    if (policy == Overflow::kSaturate || !format.has_nan()) {
      return below_range ? 0 : sign | format.max_code();
    }
    return format.has_infinity() ? sign | format.infinity_code() : format.nan_code();
  }
  if (rounded == 0 && format.has_zero()) {
    if (value != 0) ++counts.flushed;
    return format.has_negative_zero() ? sign : 0;
  }
  return sign | static_cast<uint64_t>(rounded);
}

// Two's complement, for an integer in the range of int64 or uint64.
uint64_t integer_bits(Exact value) {
  return value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value))
                   : static_cast<uint64_t>(value);
}

uint64_t encode_integer(const DTypeRow& dtype, Exact value, CastCounts& counts) {
  const Exact whole = std::trunc(value);
  const Exact held = std::isnan(value) ? 0
                                       : std::clamp(whole, static_cast<Exact>(dtype.lowest()),
                                                    static_cast<Exact>(dtype.highest()));
  if (held != whole) {
    ++counts.overflowed;
  } else if (held == 0 && value != 0) {
    ++counts.flushed;
  }
  return integer_bits(held) & dtype.mask();
}

}  // namespace

Exact decode_real(const DTypeRow& dtype, uint64_t code) {
  if (dtype.kind == DTypeKind::kFloat) return decode_float(dtype.format, code);
  if (dtype.kind == DTypeKind::kBool) return code != 0 ? 1 : 0;
  code &= dtype.mask();
  if (code <= dtype.highest()) return static_cast<Exact>(code);
  return static_cast<Exact>(static_cast<int64_t>(code | ~dtype.mask()));
}

uint64_t encode_real(const DTypeRow& dtype, Exact value, Overflow policy, CastCounts& counts) {
  if (dtype.kind == DTypeKind::kFloat) return encode_float(dtype.format, value, policy, counts);
  if (dtype.kind == DTypeKind::kBool) return value != 0 ? 1 : 0;
  return encode_integer(dtype, value, counts);
}

CastCounts cast_reference(const DType& from, const DType& to, Overflow policy, const uint8_t* in,
                          uint8_t* out, int64_t count) {
  const DType from_part = part_of(from);
  const DType to_part = part_of(to);
  const int64_t in_width = from_part.row().width();
  const int64_t out_width = to_part.row().width();
  const bool from_complex = from.kind() == DTypeKind::kComplex;
  const bool wraps = from.kind() == DTypeKind::kInteger && to.kind() == DTypeKind::kInteger &&
                     policy != Overflow::kSaturate;
  CastCounts total;
  for (int64_t i = 0; i < count; ++i, in += from.row().width(), out += to.row().width()) {
    const Exact real = decode_real(from_part.row(), load_code(in, in_width));
    const Exact imaginary =
        from_complex ? decode_real(from_part.row(), load_code(in + in_width, in_width)) : 0;
    CastCounts counts;
    uint64_t code = encode_real(to_part.row(), real, policy, counts);
    if (wraps) code = integer_bits(real) & to.row().mask();
    if (to.kind() == DTypeKind::kComplex) {
      const uint64_t second = encode_real(to_part.row(), imaginary, policy, counts);
      std::memcpy(out + out_width, &second, out_width);
    } else if (imaginary != 0 && to.kind() == DTypeKind::kBool) {
      code = 1;
    } else if (imaginary != 0) {
      counts = {.overflowed = 1};
    }
    std::memcpy(out, &code, out_width);
    total += counts;
  }
  return total;
}

double magnitude(double real, double imaginary) {
  if (std::isunordered(real, imaginary)) return std::numeric_limits<double>::quiet_NaN();
  const double large = std::max(std::fabs(real), std::fabs(imaginary));
  const double small = std::min(std::fabs(real), std::fabs(imaginary));
  if (small == 0 || std::isinf(large)) return large;
  return large * std::sqrt(1 + small / large * (small / large));
}

}  // namespace tensorctl
