// Narrow floats are coded with integer arithmetic on float32's bits, from their FloatFormat alone.
// Highway's own conversions truncate on some targets, and know no 8-bit floats.
#include "kernels/float32.h"

#include <array>
#include <cmath>

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/float32.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <algorithm>

#include "kernels/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<int32_t>;
using V = hn::Vec<D>;
using M = hn::Mask<D>;
constexpr D kInts;
constexpr hn::RebindToFloat<D> kFloats;
constexpr hn::RebindToUnsigned<D> kUnsigned;
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kInts));

constexpr int32_t kMagnitude = 0x7fffffff;
constexpr int32_t kInfinity = 0x7f800000;
constexpr int32_t kNan = 0x7fc00000;
constexpr int32_t kOne = 0x3f800000;
constexpr int kMantissaBits = 23;
constexpr int kBias = 127;

template <typename T>
HWY_INLINE V all(T value) {
  return hn::Set(kInts, static_cast<int32_t>(value));
}

HWY_INLINE auto as_float(V v) { return hn::BitCast(kFloats, v); }
HWY_INLINE V bits_of(hn::Vec<decltype(kFloats)> v) { return hn::BitCast(kInts, v); }
HWY_INLINE int64_t count_of(M mask) { return static_cast<int64_t>(hn::CountTrue(kInts, mask)); }

HWY_INLINE V shift_right(V v, int bits) {
  return hn::BitCast(kInts, hn::ShiftRightSame(hn::BitCast(kUnsigned, v), bits));
}

// T is uint8_t, uint16_t or int32_t.
template <typename T>
HWY_INLINE V load_codes(const uint8_t* in) {
  const auto v = load_lanes(hn::Rebind<T, D>(), in);
  if constexpr (sizeof(T) == 4) {
    return v;
  } else {
    return hn::PromoteTo(kInts, v);
  }
}

template <typename T>
HWY_INLINE void store_codes(V v, uint8_t* out) {
  if constexpr (sizeof(T) == 4) {
    store_lanes(v, kInts, out);
  } else {
    const hn::Rebind<T, D> narrow;
    store_lanes(hn::DemoteTo(narrow, v), narrow, out);
  }
}

// Applies `convert` to whole vectors. The tail is filled out with 1.0, which no cast counts.
template <typename In, typename Out, class Convert>
HWY_INLINE CastCounts convert_all(const Convert& convert, const uint8_t* in, uint8_t* out,
                                  int64_t count) {
  CastCounts counts;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    store_codes<Out>(convert(load_codes<In>(in + i * sizeof(In)), counts), out + i * sizeof(Out));
  }
  if (i < count) {
    std::array<uint8_t, kLanes * 4> tail{};
    store_codes<int32_t>(all(kOne), tail.data());
    std::memcpy(tail.data(), in + i * sizeof(In), (count - i) * sizeof(In));
    store_codes<Out>(convert(load_codes<In>(tail.data()), counts), tail.data());
    std::memcpy(out + i * sizeof(Out), tail.data(), (count - i) * sizeof(Out));
  }
  return counts;
}

class WidenFloat {
 public:
  explicit WidenFloat(const FloatFormat& f)
      : format_(f),
        sign_shift_(31 - f.exponent_bits - f.mantissa_bits),
        // bfloat16's subnormals are float32's, and need no case of their own.
        first_normal_(f.bias == kBias && f.has_zero() ? 0 : 1 << f.mantissa_bits),
        subnormal_step_(std::ldexp(1.0F, 1 - f.bias - f.mantissa_bits)) {}

  HWY_INLINE V operator()(V code, CastCounts&) const {
    const FloatFormat& f = format_;
    const V magnitude = hn::And(code, all(f.magnitude_mask()));
    const V sign = hn::And(code, all(f.sign_bit()));
    V bits = hn::Add(hn::ShiftLeftSame(magnitude, kMantissaBits - f.mantissa_bits),
                     all((kBias - f.bias) << kMantissaBits));
    if (!f.has_zero()) {
      bits = hn::Max(bits, all(1 << (kMantissaBits - 1)));  // 2^-127 is subnormal in float32
    } else if (first_normal_ > 0) {
      const auto subnormal =
          hn::Mul(hn::ConvertTo(kFloats, magnitude), hn::Set(kFloats, subnormal_step_));
      bits = hn::IfThenElse(hn::Lt(magnitude, all(first_normal_)), bits_of(subnormal), bits);
    }
    M nan = hn::Gt(magnitude, all(f.max_code()));
    if (f.has_infinity()) {
      bits = hn::IfThenElse(nan, all(kInfinity), bits);
      nan = hn::Gt(magnitude, all(f.infinity_code()));
    } else if (f.specials == Specials::kSignIsNan) {
      nan = hn::Eq(code, all(f.nan_code()));
    }
    return hn::IfThenElse(nan, all(kNan), hn::Or(bits, hn::ShiftLeftSame(sign, sign_shift_)));
  }

 private:
  FloatFormat format_;
  int sign_shift_;
  int32_t first_normal_;
  float subnormal_step_;
};

class WidenInteger {
 public:
  explicit WidenInteger(const DTypeRow& row)
      : is_bool_(row.kind == DTypeKind::kBool),
        mask_(static_cast<int32_t>(row.mask())),
        lowest_(static_cast<int32_t>(row.lowest())) {}

  HWY_INLINE V operator()(V code, CastCounts&) const {
    // Wrapping around the lowest value extends the sign.
    const V value = is_bool_
                        ? hn::Min(code, all(1))
                        : hn::Add(hn::And(hn::Sub(code, all(lowest_)), all(mask_)), all(lowest_));
    return bits_of(hn::ConvertTo(kFloats, value));
  }

 private:
  bool is_bool_;
  int32_t mask_;
  int32_t lowest_;
};

class NarrowFloat {
 public:
  NarrowFloat(const FloatFormat& f, Overflow policy)
      : format_(f),
        saturates_(policy == Overflow::kSaturate || !f.has_nan()),
        shift_(kMantissaBits - f.mantissa_bits),
        sign_shift_(31 - f.exponent_bits - f.mantissa_bits),
        rebias_((kBias - f.bias) << kMantissaBits),
        first_normal_(f.bias == kBias ? 0 : rebias_ + (1 << kMantissaBits)),
        magic_(first_normal_ + (shift_ << kMantissaBits)) {}

  HWY_INLINE V operator()(V x, CastCounts& counts) const {
    const FloatFormat& f = format_;
    const V magnitude = hn::And(x, all(kMagnitude));
    // Adding half a step, less one unless the kept part is odd, rounds to nearest even.
    const V odd = hn::And(shift_right(magnitude, shift_), all(1));
    const V half = all((1 << (shift_ - 1)) - 1 - rebias_);
    V code = shift_right(hn::Add(hn::Add(magnitude, half), odd), shift_);
    if (first_normal_ > 0) {
      // Next to `magic_`, one float32 step is one subnormal step, so the addition does the
      // rounding.
      const V sum = bits_of(hn::Add(as_float(magnitude), as_float(all(magic_))));
      code = hn::IfThenElse(hn::Lt(magnitude, all(first_normal_)), hn::Sub(sum, all(magic_)), code);
    }
    V sign = hn::And(shift_right(x, sign_shift_), all(f.sign_bit()));
    const M zero = hn::Eq(code, all(0));
    counts.flushed += count_of(hn::And(zero, hn::Gt(magnitude, all(0))));
    if (!f.has_negative_zero()) sign = hn::IfThenZeroElse(zero, sign);
    const M beyond = hn::Gt(code, all(f.max_code()));
    const V result = hn::Or(code, sign);
    if (HWY_LIKELY(hn::AllFalse(kInts, beyond))) return result;
    return hn::IfThenElse(beyond, special(magnitude, sign, beyond, counts), result);
  }

 private:
  // NaN, infinity and overflow.
  HWY_INLINE V special(V magnitude, V sign, M beyond, CastCounts& counts) const {
    const FloatFormat& f = format_;
    const M nan = hn::Gt(magnitude, all(kInfinity));
    M overflow = f.has_nan() ? hn::AndNot(nan, beyond) : beyond;
    V code = saturates_ ? hn::Or(sign, all(f.max_code())) : all(f.nan_code());
    if (f.has_infinity()) {
      const M infinite = hn::Eq(magnitude, all(kInfinity));
      const V infinity = hn::Or(sign, all(f.infinity_code()));
      overflow = hn::AndNot(infinite, overflow);
      code = saturates_ ? hn::IfThenElse(infinite, infinity, code) : infinity;
    }
    counts.overflowed += count_of(overflow);
    return hn::IfThenElse(nan, all(f.nan_code()), code);
  }

  FloatFormat format_;
  bool saturates_;
  int shift_;
  int sign_shift_;
  int32_t rebias_;
  int32_t first_normal_;  // float32 bits; 0 where float32's subnormals line up with the target's
  int32_t magic_;
};

// e8m0, whose code is float32's exponent field.
class NarrowPowerOfTwo {
 public:
  NarrowPowerOfTwo(const FloatFormat& f, Overflow policy)
      : format_(f), saturates_(policy == Overflow::kSaturate) {}

  HWY_INLINE V operator()(V x, CastCounts& counts) const {
    constexpr int32_t kHalfStep = 1 << (kMantissaBits - 1);
    const V magnitude = hn::And(x, all(kMagnitude));
    V code = shift_right(hn::Add(magnitude, all(kHalfStep)), kMantissaBits);
    code = hn::IfThenZeroElse(hn::Lt(x, all(kHalfStep + kHalfStep / 2)), code);
    const M nan = hn::Gt(magnitude, all(kInfinity));
    const M outside = hn::Or(hn::Lt(x, all(1)), hn::Gt(code, all(format_.max_code())));
    counts.overflowed += count_of(hn::AndNot(nan, outside));
    return hn::IfThenElse(saturates_ ? nan : outside, all(format_.nan_code()),
                          hn::Min(code, all(format_.max_code())));
  }

 private:
  FloatFormat format_;
  bool saturates_;
};

class NarrowInteger {
 public:
  explicit NarrowInteger(const DTypeRow& row)
      : mask_(static_cast<int32_t>(row.mask())),
        lowest_(static_cast<int32_t>(row.lowest())),
        highest_(static_cast<int32_t>(row.highest())) {}

  HWY_INLINE V operator()(V x, CastCounts& counts) const {
    constexpr int32_t kFarOutside = 0x4b000000;  // 2^23: overflows the target, but not int32
    const V magnitude = hn::And(x, all(kMagnitude));
    const M nan = hn::Gt(magnitude, all(kInfinity));
    const V tame = hn::Or(hn::Min(magnitude, all(kFarOutside)), hn::AndNot(all(kMagnitude), x));
    const V whole = hn::ConvertTo(kInts, as_float(tame));
    const V held = hn::Min(hn::Max(whole, all(lowest_)), all(highest_));
    counts.overflowed += kLanes - count_of(hn::Eq(held, whole));
    counts.flushed += count_of(hn::And(hn::Eq(whole, all(0)), hn::Gt(magnitude, all(0))));
    return hn::IfThenZeroElse(nan, hn::And(held, all(mask_)));
  }

 private:
  int32_t mask_;
  int32_t lowest_;
  int32_t highest_;
};

HWY_INLINE V truncate_to_int32(V x, CastCounts& counts) {
  constexpr int32_t kLimit = 0x4f000000;  // 2^31
  const V magnitude = hn::And(x, all(kMagnitude));
  const M lowest = hn::Eq(x, all(kLimit | ~kMagnitude));
  counts.overflowed += count_of(hn::AndNot(lowest, hn::Gt(magnitude, all(kLimit - 1))));
  counts.flushed += count_of(hn::And(hn::Lt(magnitude, all(kOne)), hn::Gt(magnitude, all(0))));
  // Highway's conversion saturates, but its portable target must not be given a NaN.
  return hn::ConvertTo(kInts, as_float(hn::IfThenZeroElse(hn::Gt(magnitude, all(kInfinity)), x)));
}

// bfloat16 is the top half of float32, and so common that it has shorter ways of its own.
bool is_bfloat16(const DTypeRow& row) { return row.bits == 16 && row.format.bias == kBias; }

struct WidenBfloat16 {
  HWY_INLINE V operator()(V code, CastCounts&) const {
    return bits_of(with_plain_nan(kFloats, as_float(hn::ShiftLeft<16>(code))));
  }
};

// Returns whether that was right: no value overflows, is not finite, or may become zero.
bool narrow_ordinary_bfloat16(const uint8_t* in, uint8_t* out, int64_t count) {
  constexpr uint32_t kFirstToOverflow = 0x7f7f8000;
  constexpr uint32_t kLastToVanish = 0x8000;
  uint32_t highest = 0;
  uint32_t lowest = kLastToVanish;  // less one, so that zero wraps around
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = load<uint32_t>(in + 4 * i);
    highest = std::max(highest, bits & kMagnitude);
    lowest = std::min(lowest, (bits & kMagnitude) - 1);
    store(out + 2 * i, static_cast<uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16));
  }
  return highest < kFirstToOverflow && lowest == kLastToVanish;
}

CastCounts narrow_bfloat16(const NarrowFloat& in_general, const uint8_t* in, uint8_t* out,
                           int64_t count) {
  constexpr int64_t kStrip = 1024;
  CastCounts counts;
  for (int64_t done = 0; done < count; done += kStrip) {
    const int64_t strip = std::min(kStrip, count - done);
    if (narrow_ordinary_bfloat16(in + 4 * done, out + 2 * done, strip)) continue;
    counts += convert_all<int32_t, uint16_t>(in_general, in + 4 * done, out + 2 * done, strip);
  }
  return counts;
}

template <typename Code>
void widen_codes(const DTypeRow& from, const uint8_t* in, uint8_t* out, int64_t count) {
  if (from.kind == DTypeKind::kFloat) {
    convert_all<Code, int32_t>(WidenFloat(from.format), in, out, count);
  } else {
    convert_all<Code, int32_t>(WidenInteger(from), in, out, count);
  }
}

template <typename Code>
CastCounts narrow_codes(const DTypeRow& to, Overflow policy, const uint8_t* in, uint8_t* out,
                        int64_t count) {
  if (to.kind != DTypeKind::kFloat) {
    return convert_all<int32_t, Code>(NarrowInteger(to), in, out, count);
  }
  if (!to.format.has_zero()) {
    return convert_all<int32_t, Code>(NarrowPowerOfTwo(to.format, policy), in, out, count);
  }
  return convert_all<int32_t, Code>(NarrowFloat(to.format, policy), in, out, count);
}

}  // namespace

void widen(const DTypeRow& from, const uint8_t* in, uint8_t* out, int64_t count) {
  if (is_bfloat16(from)) {
    convert_all<uint16_t, int32_t>(WidenBfloat16(), in, out, count);
    return;
  }
  (from.width() == 1 ? widen_codes<uint8_t> : widen_codes<uint16_t>)(from, in, out, count);
}

CastCounts narrow(const DTypeRow& to, Overflow policy, const uint8_t* in, uint8_t* out,
                  int64_t count) {
  if (to.bits == 32) return convert_all<int32_t, int32_t>(truncate_to_int32, in, out, count);
  if (is_bfloat16(to)) return narrow_bfloat16(NarrowFloat(to.format, policy), in, out, count);
  const auto kernel = to.width() == 1 ? narrow_codes<uint8_t> : narrow_codes<uint16_t>;
  return kernel(to, policy, in, out, count);
}

int64_t target() { return HWY_TARGET; }

}  // namespace tensorctl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl {

void widen_to_float32(const DTypeRow& from, const uint8_t* in, uint8_t* out, int64_t count) {
  TENSORCTL_DISPATCH(widen)(from, in, out, count);
}

CastCounts narrow_from_float32(const DTypeRow& to, Overflow policy, const uint8_t* in, uint8_t* out,
                               int64_t count) {
  return TENSORCTL_DISPATCH(narrow)(to, policy, in, out, count);
}

std::string simd_target() { return hwy::TargetName(TENSORCTL_DISPATCH(target)()); }

}  // namespace tensorctl
#endif
