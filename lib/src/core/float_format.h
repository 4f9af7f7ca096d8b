// The parameters from which every float type's coding follows.
#pragma once

#include <cstdint>

namespace tensorctl {

enum class Specials {
  kIeee,        // the top exponent holds infinity and the NaNs
  kTopIsNan,    // "fn": no infinity; only the all-ones magnitude is NaN
  kSignIsNan,   // "fnuz": no infinity and no -0, whose code is the NaN
  kNone,        // every code is a finite number
  kPowerOfTwo,  // e8m0: no sign, no zero, no mantissa; all ones is NaN
};

struct FloatFormat {
  int exponent_bits = 0;
  int mantissa_bits = 0;
  int bias = 0;
  Specials specials = Specials::kIeee;

  constexpr std::uint64_t magnitude_mask() const {
    return (std::uint64_t{1} << (exponent_bits + mantissa_bits)) - 1;
  }
  constexpr std::uint64_t sign_bit() const {
    return specials == Specials::kPowerOfTwo ? 0 : magnitude_mask() + 1;
  }
  constexpr bool has_infinity() const { return specials == Specials::kIeee; }
  constexpr bool has_nan() const { return specials != Specials::kNone; }
  constexpr bool has_zero() const { return specials != Specials::kPowerOfTwo; }
  constexpr bool has_negative_zero() const {
    return has_zero() && specials != Specials::kSignIsNan;
  }

  // Only if has_infinity().
  constexpr std::uint64_t infinity_code() const {
    return ((std::uint64_t{1} << exponent_bits) - 1) << mantissa_bits;
  }
  // The code of the highest finite value.
  constexpr std::uint64_t max_code() const {
    if (has_infinity()) return infinity_code() - 1;
    const bool top_is_nan = specials == Specials::kTopIsNan || specials == Specials::kPowerOfTwo;
    return magnitude_mask() - (top_is_nan ? 1 : 0);
  }
  // The one NaN that casts produce; 0, which NaN saturates to, where there is none.
  constexpr std::uint64_t nan_code() const {
    if (has_infinity()) return infinity_code() | (std::uint64_t{1} << (mantissa_bits - 1));
    return has_nan() ? max_code() + 1 : 0;
  }
};

}  // namespace tensorctl
