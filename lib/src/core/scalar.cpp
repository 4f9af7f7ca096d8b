#include "core/scalar.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "core/bytes.h"
#include "core/strings.h"

namespace tensorctl {
namespace {

constexpr Exact kNan = std::numeric_limits<Exact>::quiet_NaN();
constexpr Exact kInfinity = std::numeric_limits<Exact>::infinity();

uint64_t load_code(const uint8_t* from, int64_t width) {
  uint64_t code = 0;
  std::memcpy(&code, from, width);
  return code;
}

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

template <typename T>
std::string shortest(T value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

// Tries ever more digits until the text rounds back to the same code.
std::string shortest_narrow(const DTypeRow& dtype, uint64_t code, double value) {
  for (int decimals = 0;; ++decimals) {
    std::array<char, 32> text{};
    const char* end = std::to_chars(text.data(), text.data() + text.size(), value,
                                    std::chars_format::scientific, decimals)
                          .ptr;
    double read_back = 0;
    std::from_chars(text.data(), end, read_back);
    CastCounts counts;
    if (encode_real(dtype, read_back, Overflow::kAllow, counts) != code || counts.overflowed > 0) {
      continue;
    }
    // Written out in full, 448 is no longer than 450.
    const std::string rounded = shortest(read_back);
    const std::string exact = shortest(value);
    return exact.size() <= rounded.size() ? exact : rounded;
  }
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

std::string format_real(const DTypeRow& dtype, uint64_t code) {
  if (dtype.kind == DTypeKind::kFloat && dtype.bits >= 32) {
    const std::string text = dtype.bits == 64
                                 ? shortest(std::bit_cast<double>(code))
                                 : shortest(std::bit_cast<float>(static_cast<uint32_t>(code)));
    return text == "-nan" ? "nan" : text;
  }
  const Exact value = decode_real(dtype, code);
  if (dtype.kind != DTypeKind::kFloat) {
    return value < 0 ? shortest(static_cast<int64_t>(value)) : shortest(integer_bits(value));
  }
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value < 0 ? "-inf" : "inf";
  return shortest_narrow(dtype, code & dtype.mask(), static_cast<double>(value));
}

std::string format_element(const DType& dtype, const uint8_t* element) {
  if (dtype.kind() != DTypeKind::kComplex) {
    return format_real(dtype.row(), load_code(element, dtype.row().width()));
  }
  const DType part = part_of(dtype);
  const int64_t width = part.row().width();
  const std::string imaginary = format_real(part.row(), load_code(element + width, width));
  return format_real(part.row(), load_code(element, width)) + (imaginary[0] == '-' ? "" : "+") +
         imaginary + "j";
}

std::optional<Exact> parse_number(std::string_view text) {
  if (text.size() > 1 && text[0] == '+' && text[1] != '-') text.remove_prefix(1);
  const char* end = text.data() + text.size();
  const auto reads_as = [&](auto& value) {
    const auto result = std::from_chars(text.data(), end, value);
    return result.ec == std::errc() && result.ptr == end;
  };
  // Zero goes on to the float parser, which keeps the sign of "-0".
  if (int64_t value = 0; reads_as(value) && value != 0) return static_cast<Exact>(value);
  if (uint64_t value = 0; reads_as(value)) return static_cast<Exact>(value);
  if (double value = 0; reads_as(value)) return value;
  return {};
}

}  // namespace tensorctl
