// The passes over a tensor that a plot needs. Values count as float64, and complex ones as their
// magnitudes. Blocks are merged in order, so no result depends on the threads.
#pragma once

#include <array>
#include <limits>
#include <span>
#include <vector>

#include "pipeline/payload.h"
#include "tensorctl/show.h"

namespace tensorctl {

// The kinds of value that no scale holds. A set of them has bit k for kind k.
enum Special : size_t { kNan, kPlusInfinity, kMinusInfinity, kSpecials };

struct Tally {
  // These four are of the finite values. The sum is wide so that it cannot overflow.
  long double sum = 0;
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
  int64_t finite = 0;
  std::array<int64_t, kSpecials> specials{};

  void add(std::span<const double> values);
  void add(const Tally& other);
  // Only if there are finite values.
  double reduced(Reduction reduction) const;
  unsigned special_set() const;
};

// An axis cut into cells of `step` entries, of which the last may be short.
struct Cut {
  int64_t extent = 1;
  int64_t step = 1;

  int64_t cells() const;
};

// Takes the tensor as a matrix that is not empty, and gives a tally a cell, row by row.
std::vector<Tally> tally_cells(const Tensor& tensor, Cut rows, Cut columns, const Context& context);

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
