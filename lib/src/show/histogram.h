// Counting a tensor's values in bins.
#pragma once

#include <vector>

#include "show/tally.h"

namespace tensorctl {

struct Histogram {
  std::vector<double> edges;  // a bin holds its lower edge, and the last also its upper one
  std::vector<int64_t> counts;
  int64_t below = 0;  // finite values outside the edges
  int64_t above = 0;
  bool whole = false;  // each bin holds the same number of integers
  Tally total;
};

// Without a range this takes two passes, and so spools a pipe. With neither a range nor a finite
// value, there are no bins. `usual_bins` is the most that it chooses by itself.
Histogram histogram_of(const Tensor& tensor, const PlotOptions& options, int64_t usual_bins,
                       const Context& context);

// From `low` to `high`, or around them if they are the same.
ValueRange spread(double low, double high);

}  // namespace tensorctl
