// Sorting values into the bins of a histogram.
#pragma once

#include "kernels/sums.h"

namespace tensorctl {

// Bins of one width. A value's place on the scale counts bins from `low`.
struct BinScale {
  static constexpr int kMarginBits = 16;
  static constexpr double kMargin = 1.0 / (1 << kMarginBits);    // of a bin
  static constexpr int32_t kMostBins = 1 << (30 - kMarginBits);  // with more, no value gets one

  double low = 0;
  double bins_per_unit = 0;
  int32_t bins = 0;

  double place_of(double value) const { return (value - low) * bins_per_unit; }
};

// Each value's bin. It is BinScale::bins for a NaN, and for a value that is outside the bins or
// within the margin of an edge.
void find_bins(Reals values, const BinScale& scale, int32_t* bins);

}  // namespace tensorctl
