// Plain loops without branches, which the compiler vectorises for each Highway target. Highway's
// own operations cover 64-bit conversions only in later versions than we support.
#include "kernels/wide.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/wide.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorctl::HWY_NAMESPACE {
namespace {

// `convert` takes an In and the two counters, and returns what to store.
template <typename In, class Convert>
HWY_INLINE CastCounts convert_all(const uint8_t* HWY_RESTRICT in, uint8_t* HWY_RESTRICT out,
                                  int64_t count, const Convert& convert) {
  int64_t overflowed = 0;
  int64_t flushed = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto result = convert(load<In>(in + i * sizeof(In)), overflowed, flushed);
    store(out + i * sizeof result, result);
  }
  return {overflowed, flushed};
}

// Calls `body` with a value of the unsigned type that is `width` bytes wide.
template <class Body>
CastCounts with_width(int64_t width, const Body& body) {
  if (width == 1) return body(uint8_t{});
  if (width == 2) return body(uint16_t{});
  if (width == 4) return body(uint32_t{});
  return body(uint64_t{});
}

}  // namespace

void from_integer(const DTypeRow& from, const uint8_t* in, uint8_t* out, int64_t count) {
  const uint64_t mask = from.mask();
  const auto lowest = static_cast<uint64_t>(from.lowest());
  if (from.kind == DTypeKind::kBool) {
    convert_all<uint8_t>(in, out, count,
                         [](uint8_t code, int64_t&, int64_t&) { return uint64_t{code != 0}; });
    return;
  }
  with_width(from.width(), [&](auto word) {
    return convert_all<decltype(word)>(in, out, count, [=](uint64_t code, int64_t&, int64_t&) {
      return ((code - lowest) & mask) + lowest;  // extends the sign
    });
  });
}

CastCounts to_integer(bool is_signed, const DTypeRow& to, Overflow policy, const uint8_t* in,
                      uint8_t* out, int64_t count) {
  // Flipping the top bit lets uint64 be compared as int64, which every target can do.
  constexpr uint64_t kTop = uint64_t{1} << 63;
  const uint64_t flip = is_signed ? 0 : kTop;
  const int64_t low = is_signed ? to.lowest() : static_cast<int64_t>(kTop);
  const auto high =
      static_cast<int64_t>(is_signed ? std::min(to.highest(), kTop - 1) : to.highest() ^ kTop);
  const uint64_t mask = to.mask();
  const uint64_t saturating = policy == Overflow::kSaturate ? ~uint64_t{0} : 0;
  return with_width(to.width(), [&](auto word) {
    return convert_all<uint64_t>(in, out, count, [=](uint64_t bits, int64_t& overflowed, int64_t&) {
      const auto key = static_cast<int64_t>(bits ^ flip);
      const int64_t raised = key < low ? low : key;
      const uint64_t change = static_cast<uint64_t>((raised > high ? high : raised) ^ key);
      overflowed += change != 0 ? 1 : 0;
      return static_cast<decltype(word)>((bits ^ (change & saturating)) & mask);
    });
  });
}

void integer_to_double(bool is_signed, Rounding rounding, const uint8_t* in, uint8_t* out,
                       int64_t count) {
  // Past 53 bits, the lowest 11 fold into one sticky bit, and the conversion is then exact. That
  // also holds in two's complement.
  const uint64_t folded = rounding == Rounding::kToOdd ? 0x7ff : 0;
  const uint64_t offset = is_signed ? uint64_t{1} << 52 : 0;
  const auto fold = [=](uint64_t bits) {
    const uint64_t low = (bits + offset) >> 53 != 0 ? folded : 0;
    return (bits | ((bits & low) + low)) & ~low;
  };
  if (is_signed) {
    convert_all<uint64_t>(in, out, count, [=](uint64_t bits, int64_t&, int64_t&) {
      return static_cast<double>(static_cast<int64_t>(fold(bits)));
    });
  } else {
    convert_all<uint64_t>(in, out, count, [=](uint64_t bits, int64_t&, int64_t&) {
      return static_cast<double>(fold(bits));
    });
  }
}

void promote(const uint8_t* in, uint8_t* out, int64_t count) {
  convert_all<float>(in, out, count, [](float value, int64_t&, int64_t&) {
    const double wide = value;
    return std::isnan(wide) ? std::numeric_limits<double>::quiet_NaN() : wide;
  });
}

CastCounts demote(Rounding rounding, Overflow policy, const uint8_t* in, uint8_t* out,
                  int64_t count) {
  if (rounding == Rounding::kToOdd) {
    return convert_all<double>(in, out, count, [](double value, int64_t&, int64_t&) {
      const auto nearest = static_cast<float>(value);
      const double back = nearest;
      const uint32_t went_outward = std::fabs(back) > std::fabs(value) ? 1 : 0;
      return (std::bit_cast<uint32_t>(nearest) - went_outward) | (back != value ? 1U : 0U);
    });
  }
  // Infinity's code, less one, is that of the highest finite value.
  const uint32_t step_back = policy == Overflow::kSaturate ? 1 : 0;
  return convert_all<double>(in, out, count, [=](double value, int64_t& over, int64_t& flushed) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const auto nearest = static_cast<float>(value);
    const double back = nearest;
    const int64_t changed = back != value ? 1 : 0;
    const int64_t overflow = std::fabs(back) == kInfinity ? changed : 0;
    over += overflow;
    flushed += back == 0 ? changed : 0;
    const uint32_t code =
        std::bit_cast<uint32_t>(nearest) - (static_cast<uint32_t>(overflow) & step_back);
    return std::isnan(nearest) ? 0x7fc00000U : code;
  });
}

CastCounts truncate(const DTypeRow& to, const uint8_t* in, uint8_t* out, int64_t count) {
  const auto lowest = static_cast<double>(to.lowest());
  const double limit = std::ldexp(1.0, static_cast<int>(to.bits) - (to.is_signed ? 1 : 0));
  const uint64_t highest = to.highest();
  const uint64_t mask = to.mask();
  return with_width(to.width(), [&](auto word) {
    return convert_all<double>(in, out, count, [=](double value, int64_t& over, int64_t& flushed) {
      constexpr double kTop = 0x1p63;
      const double whole = std::trunc(value);
      const double raised = whole < lowest ? lowest : whole;
      const double held = raised < limit ? raised : 0;  // NaN too
      over += held != whole ? 1 : 0;
      const int64_t nonzero = value != 0 ? 1 : 0;
      flushed += whole == 0 ? nonzero : 0;
      // uint64's upper half has the bits of int64's negative half.
      const auto bits = static_cast<int64_t>(held >= kTop ? held - 2 * kTop : held);
      const uint64_t code = whole >= limit ? highest : static_cast<uint64_t>(bits);
      return static_cast<decltype(word)>(code & mask);
    });
  });
}

}  // namespace tensorctl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl {

void integer_to_int64(const DTypeRow& from, const uint8_t* in, uint8_t* out, int64_t count) {
  TENSORCTL_DISPATCH(from_integer)(from, in, out, count);
}

CastCounts int64_to_integer(bool is_signed, const DTypeRow& to, Overflow policy, const uint8_t* in,
                            uint8_t* out, int64_t count) {
  return TENSORCTL_DISPATCH(to_integer)(is_signed, to, policy, in, out, count);
}

void int64_to_float64(bool is_signed, Rounding rounding, const uint8_t* in, uint8_t* out,
                      int64_t count) {
  TENSORCTL_DISPATCH(integer_to_double)(is_signed, rounding, in, out, count);
}

void float32_to_float64(const uint8_t* in, uint8_t* out, int64_t count) {
  TENSORCTL_DISPATCH(promote)(in, out, count);
}

CastCounts float64_to_float32(Rounding rounding, Overflow policy, const uint8_t* in, uint8_t* out,
                              int64_t count) {
  return TENSORCTL_DISPATCH(demote)(rounding, policy, in, out, count);
}

CastCounts float64_to_integer(const DTypeRow& to, const uint8_t* in, uint8_t* out, int64_t count) {
  return TENSORCTL_DISPATCH(truncate)(to, in, out, count);
}

}  // namespace tensorctl
#endif
