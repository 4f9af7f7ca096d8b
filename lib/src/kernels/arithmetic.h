// Operations by element on strips, with NumPy's results and one rounding each.
#pragma once

#include <array>

#include "core/bytes.h"

namespace tensorctl {

// The types that arithmetic is done in. A bool is a byte that is 0 or 1.
enum class Lane { kBool, kInt64, kFloat32, kFloat64 };

constexpr bool is_float(Lane lane) { return lane >= Lane::kFloat32; }
constexpr int64_t width_of(Lane lane) {
  return lane == Lane::kBool ? 1 : lane == Lane::kFloat32 ? 4 : 8;
}

// clang-format off
enum class Op {
  // On floats only.
  kDivide, kSqrt, kExp, kLog, kTanh, kSigmoid, kSin, kCos,
  kFloor, kCeil, kRound,
  kIsNan, kIsInf, kIsFinite,
  // On integers and floats.
  kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual,
  kNegate, kAbs, kSign, kAdd, kSubtract, kMultiply, kFloorDivide, kRemainder, kPower,
  kMinimum, kMaximum,
  // On integers, and the first three on bools.
  kAnd, kOr, kXor, kShiftLeft, kShiftRight,
  // On all. The first argument of kWhere is a bool.
  kCopy, kWhere,
};
// clang-format on

constexpr bool gives_bool(Op op) { return op >= Op::kIsNan && op <= Op::kGreaterEqual; }

// What integers can run into.
enum class Fault { kNone, kOverflow, kZeroDivisor, kNegativeCount };

using Strips = std::array<const uint8_t*, 3>;

// The arguments are of `lane`. None overlaps `out`, and nothing needs to be aligned.
Fault apply_op(Op op, Lane lane, const Strips& in, uint8_t* out, int64_t count);

}  // namespace tensorctl
