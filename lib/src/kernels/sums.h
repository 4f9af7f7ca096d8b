// Sums for statistics and comparisons, in float64. Each adds in one fixed order, so it gives the
// same bits on every target. A NaN or an infinity spoils the sums, which is how callers notice it.
#pragma once

#include <array>

#include "core/bytes.h"

namespace tensorctl {

// `count` values, at least one, of float32 or float64. They need no alignment.
struct Reals {
  const uint8_t* data = nullptr;
  int64_t count = 0;
  bool is_double = false;

  double operator[](int64_t i) const {
    return is_double ? load<double>(data + 8 * i) : load<float>(data + 4 * i);
  }
  Reals part(int64_t first, int64_t length) const {
    return {data + first * (is_double ? 8 : 4), length, is_double};
  }
};

struct Moments {
  double min = 0;
  double max = 0;
  // Of each value less the first one, so that a large mean cannot swamp a small spread.
  double sum = 0;
  double squares = 0;
};

Moments moments_of(Reals values);

// The float64 sum of each of the `columns` of `values`.
void sum_columns(Reals values, int64_t columns, uint8_t* sums);

// For each of some columns of a matrix, over its rows.
struct ColumnSums {
  static constexpr int64_t kMost = 256;
  std::array<double, kMost> sum;
  std::array<double, kMost> min;
  std::array<double, kMost> max;
};

// `top` is the first of `rows` rows, which are `stride` values apart. It has at most kMost values.
void summarise_columns(Reals top, int64_t rows, int64_t stride, ColumnSums& out);

struct PairSums {
  int64_t beyond = 0;  // pairs with |a - b| > atol + rtol * |b|
  double largest_gap = 0;
  double gap_squares = 0;
  double products = 0;
  double a_squares = 0;
  double b_squares = 0;
};

// `a` and `b` have one count and one type.
PairSums pair_sums_of(Reals a, Reals b, double atol, double rtol);

// The largest |a - b| / |b| where b is not zero. All are finite.
double largest_relative_gap(Reals a, Reals b);

// The most codes between a pair of floats of one type, which are finite and `width` bytes each.
uint64_t most_steps_between(const uint8_t* a, const uint8_t* b, int64_t count, int64_t width,
                            uint64_t sign_bit);

}  // namespace tensorctl
