// Sums go strip by strip, and the strips' results are merged in order. Strips start at fixed
// positions, so a sum depends neither on the threads nor on how a file is cut into blocks.
#pragma once

#include <limits>

#include <array>

#include "core/dtype_table.h"
#include "kernels/cast.h"
#include "kernels/sums.h"

namespace tensorctl {

// A figure that there were no values to work out.
inline constexpr double kUnmeasured = std::numeric_limits<double>::quiet_NaN();

inline constexpr int64_t kSumStrip = 2048;  // elements; as float64, they stay in the first cache

inline bool fits_float32(const DType& dtype) {
  return dtype.bits() <= 16 || (dtype.kind() == DTypeKind::kFloat && dtype.bits() == 32);
}

// Turns strips of a real dtype into what the kernels take.
class RealStrip {
 public:
  RealStrip(DType from, bool as_double)
      : from_(std::move(from)), to_(builtin_dtype(as_double ? "float64" : "float32")) {}

  // Valid until the next call.
  Reals operator()(const uint8_t* in, int64_t count) {
    if (from_ != to_) cast_elements(from_, to_, Overflow::kAllow, in, buffer_.data(), count);
    return {from_ == to_ ? in : buffer_.data(), count, to_.bits() == 64};
  }

 private:
  DType from_;
  DType to_;
  alignas(64) std::array<uint8_t, kSumStrip * 8> buffer_;
};

}  // namespace tensorctl
