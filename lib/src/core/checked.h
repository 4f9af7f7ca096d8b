// Arithmetic on sizes that come from files.
#pragma once

#include <cstdint>

#include "core/fail.h"

namespace tensorctl {

[[noreturn]] inline void fail_too_large() {
  fail(ErrorKind::kLimit, "the size does not fit in 64 bits; check the shape");
}

inline std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail_too_large();
  return sum;
}

inline std::int64_t checked_mul(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail_too_large();
  return product;
}

// For a >= 0 and b > 0. Cannot overflow.
constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

inline std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return checked_mul(ceil_div(value, multiple), multiple);
}

// Never less than one multiple.
constexpr std::int64_t round_down_to_nonzero(std::int64_t value, std::int64_t multiple) {
  return value < multiple ? multiple : value - value % multiple;
}

}  // namespace tensorctl
