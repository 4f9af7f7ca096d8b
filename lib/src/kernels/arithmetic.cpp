// Plain loops, which the compiler vectorises for each Highway target.
#include "kernels/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <type_traits>

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/arithmetic.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorctl::HWY_NAMESPACE {
namespace {

template <typename T>
struct Loops {
  const uint8_t* a;
  const uint8_t* b;
  const uint8_t* c;
  uint8_t* out;
  int64_t count;

  template <typename Function>
  HWY_INLINE Fault each(Function function) const {
    const uint8_t* HWY_RESTRICT first = a;
    const uint8_t* HWY_RESTRICT second = b;
    uint8_t* HWY_RESTRICT to = out;
    for (int64_t i = 0, end = count; i < end; ++i) {
      const T x = load<T>(first + i * sizeof(T));
      if constexpr (std::is_invocable_v<Function, T>) {
        store(to + i * sizeof(function(x)), function(x));
      } else {
        store(to + i * sizeof(function(x, x)), function(x, load<T>(second + i * sizeof(T))));
      }
    }
    return Fault::kNone;
  }

  HWY_INLINE Fault select() const {
    const uint8_t* HWY_RESTRICT condition = a;
    const uint8_t* HWY_RESTRICT yes = b;
    const uint8_t* HWY_RESTRICT no = c;
    uint8_t* HWY_RESTRICT to = out;
    for (int64_t i = 0, end = count; i < end; ++i) {
      const T x = load<T>(yes + i * sizeof(T));
      const T y = load<T>(no + i * sizeof(T));
      store(to + i * sizeof(T), condition[i] != 0 ? x : y);
    }
    return Fault::kNone;
  }
};

// The remainder has the sign of the divisor, as in Python.
template <typename T>
T float_remainder(T x, T y) {
  const T rest = std::fmod(x, y);
  if (rest == 0) return std::copysign(T{0}, y);
  return (rest < 0) != (y < 0) ? rest + y : rest;
}

// From the exact remainder, since x / y may round up to a whole number.
template <typename T>
T float_quotient(T x, T y) {
  if (y == 0) return x / y;
  const T rest = std::fmod(x, y);
  const T near = (x - rest) / y - (rest != 0 && (rest < 0) != (y < 0) ? 1 : 0);
  if (near == 0) return std::copysign(T{0}, x / y);
  return std::floor(near) + (near - std::floor(near) > T{0.5} ? 1 : 0);
}

template <typename T>
T sigmoid(T x) {
  const T small = std::exp(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

template <typename T>
Fault on_numbers(Op op, const Loops<T>& loops) {
  switch (op) {  // clang-format off
    case Op::kEqual: return loops.each([](T x, T y) { return x == y; });
    case Op::kNotEqual: return loops.each([](T x, T y) { return x != y; });
    case Op::kLess: return loops.each([](T x, T y) { return x < y; });
    case Op::kLessEqual: return loops.each([](T x, T y) { return x <= y; });
    case Op::kGreater: return loops.each([](T x, T y) { return x > y; });
    case Op::kGreaterEqual: return loops.each([](T x, T y) { return x >= y; });
    case Op::kSign: return loops.each([](T x) -> T { return x > 0 ? 1 : x < 0 ? -1 : x == 0 ? 0 : x; });
    case Op::kWhere: return loops.select();
    default: throw std::logic_error("an operation does not fit its type");
  }  // clang-format on
}

template <typename T>
Fault on_floats(Op op, const Loops<T>& loops) {
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();
  switch (op) {  // clang-format off
    case Op::kAdd: return loops.each([](T x, T y) { return x + y; });
    case Op::kSubtract: return loops.each([](T x, T y) { return x - y; });
    case Op::kMultiply: return loops.each([](T x, T y) { return x * y; });
    case Op::kDivide: return loops.each([](T x, T y) { return x / y; });
    case Op::kFloorDivide: return loops.each([](T x, T y) { return float_quotient(x, y); });
    case Op::kRemainder: return loops.each([](T x, T y) { return float_remainder(x, y); });
    case Op::kPower: return loops.each([](T x, T y) { return std::pow(x, y); });
    case Op::kMinimum: return loops.each([](T x, T y) { return x < y || std::isnan(x) ? x : y; });
    case Op::kMaximum: return loops.each([](T x, T y) { return x > y || std::isnan(x) ? x : y; });
    case Op::kNegate: return loops.each([](T x) { return -x; });
    case Op::kAbs: return loops.each([](T x) { return std::abs(x); });
    case Op::kSqrt: return loops.each([](T x) { return std::sqrt(x); });
    case Op::kExp: return loops.each([](T x) { return std::exp(x); });
    case Op::kLog: return loops.each([](T x) { return std::log(x); });
    case Op::kTanh: return loops.each([](T x) { return std::tanh(x); });
    case Op::kSigmoid: return loops.each([](T x) { return sigmoid(x); });
    case Op::kSin: return loops.each([](T x) { return std::sin(x); });
    case Op::kCos: return loops.each([](T x) { return std::cos(x); });
    case Op::kFloor: return loops.each([](T x) { return std::floor(x); });
    case Op::kCeil: return loops.each([](T x) { return std::ceil(x); });
    case Op::kRound: return loops.each([](T x) { return std::nearbyint(x); });
    case Op::kIsNan: return loops.each([](T x) { return std::isnan(x); });
    case Op::kIsInf: return loops.each([](T x) { return std::abs(x) == kInfinity; });
    case Op::kIsFinite: return loops.each([](T x) { return std::abs(x) < kInfinity; });
    default: return on_numbers(op, loops);
  }  // clang-format on
}

// Each of these leaves its result in `x`.

Fault overflow_if(bool happened) { return happened ? Fault::kOverflow : Fault::kNone; }

Fault floor_divide(int64_t& x, int64_t y) {
  if (y == 0) return Fault::kZeroDivisor;
  if (y == -1) return overflow_if(__builtin_sub_overflow(0, x, &x));
  x = x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
  return Fault::kNone;
}

Fault floor_remainder(int64_t& x, int64_t y) {
  if (y == 0) return Fault::kZeroDivisor;
  x = y == -1 ? 0 : x % y;
  if (x != 0 && (x < 0) != (y < 0)) x += y;
  return Fault::kNone;
}

Fault power(int64_t& x, int64_t y) {
  if (y < 0) return Fault::kNegativeCount;
  int64_t square = x;
  for (x = 1; y > 0; y /= 2) {
    if (y % 2 == 1 && __builtin_mul_overflow(x, square, &x)) return Fault::kOverflow;
    if (y > 1 && __builtin_mul_overflow(square, square, &square)) return Fault::kOverflow;
  }
  return Fault::kNone;
}

Fault shift_left(int64_t& x, int64_t y) {
  if (y < 0) return Fault::kNegativeCount;
  if (y > 63) return overflow_if(x != 0);
  const int64_t before = x;
  x = static_cast<int64_t>(static_cast<uint64_t>(x) << y);
  return overflow_if(x >> y != before);
}

Fault shift_right(int64_t& x, int64_t y) {
  x >>= std::clamp<int64_t>(y, 0, 63);
  return y < 0 ? Fault::kNegativeCount : Fault::kNone;
}

template <typename Step>
HWY_INLINE Fault checked(const Loops<int64_t>& loops, Step step) {
  Fault worst = Fault::kNone;
  loops.each([&](int64_t x, int64_t y) {
    worst = std::max(worst, step(x, y));
    return x;
  });
  return worst;
}

Fault on_integers(Op op, const Loops<int64_t>& loops) {
  using T = int64_t;
  switch (op) {  // clang-format off
    case Op::kAdd: return checked(loops, [](T& x, T y) { return overflow_if(__builtin_add_overflow(x, y, &x)); });
    case Op::kSubtract: return checked(loops, [](T& x, T y) { return overflow_if(__builtin_sub_overflow(x, y, &x)); });
    case Op::kMultiply: return checked(loops, [](T& x, T y) { return overflow_if(__builtin_mul_overflow(x, y, &x)); });
    case Op::kNegate: return checked(loops, [](T& x, T) { return floor_divide(x, -1); });
    case Op::kAbs: return checked(loops, [](T& x, T) { return x < 0 ? floor_divide(x, -1) : Fault::kNone; });
    case Op::kFloorDivide: return checked(loops, floor_divide);
    case Op::kRemainder: return checked(loops, floor_remainder);
    case Op::kPower: return checked(loops, power);
    case Op::kShiftLeft: return checked(loops, shift_left);
    case Op::kShiftRight: return checked(loops, shift_right);
    case Op::kMinimum: return loops.each([](T x, T y) { return x < y ? x : y; });
    case Op::kMaximum: return loops.each([](T x, T y) { return x > y ? x : y; });
    default: return on_numbers(op, loops);
  }  // clang-format on
}

// These work on bits, whatever the lane.
Fault on_bytes(Op op, const Loops<uint8_t>& loops) {
  using T = uint8_t;
  switch (op) {  // clang-format off
    case Op::kAnd: return loops.each([](T x, T y) -> T { return x & y; });
    case Op::kOr: return loops.each([](T x, T y) -> T { return x | y; });
    case Op::kXor: return loops.each([](T x, T y) -> T { return x ^ y; });
    case Op::kWhere: return loops.select();
    default: return loops.each([](T x) { return x; });
  }  // clang-format on
}

}  // namespace

Fault apply_to_strips(Op op, Lane lane, const Strips& in, uint8_t* out, int64_t count) {
  const uint8_t* a = in[0];
  const uint8_t* b = in[1] != nullptr ? in[1] : a;
  if (lane == Lane::kBool || op == Op::kCopy || (op >= Op::kAnd && op <= Op::kXor))
    return on_bytes(op, {a, b, in[2], out, count * width_of(lane)});
  if (lane == Lane::kInt64) return on_integers(op, {a, b, in[2], out, count});
  if (lane == Lane::kFloat32) return on_floats<float>(op, {a, b, in[2], out, count});
  return on_floats<double>(op, {a, b, in[2], out, count});
}

}  // namespace tensorctl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl {

Fault apply_op(Op op, Lane lane, const Strips& in, uint8_t* out, int64_t count) {
  return TENSORCTL_DISPATCH(apply_to_strips)(op, lane, in, out, count);
}

}  // namespace tensorctl
#endif
