// What a plot keeps of some values. They count as float64, and complex ones as their magnitudes.
#pragma once

#include <array>
#include <limits>

#include "kernels/sums.h"
#include "pipeline/scan.h"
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

  void add(Reals values);
  // The columns of `sums` from `first` on, as many as `top` has.
  void add(const ColumnSums& sums, int64_t first, Reals top, int64_t rows, int64_t stride);
  void add(const Tally& other);
  // Only if there are finite values.
  double reduced(Reduction reduction) const;
  unsigned special_set() const;
};

// Hands over a block of unpacked values as the kernels take them.
void for_each_piece(const DType& dtype, Bytes block, Workspace& workspace,
                    const std::function<void(Reals values)>& visit);

// Runs the job over a payload of the tensor's unpacked values.
void scan_values(const Tensor& tensor, Job job, const Context& context);

}  // namespace tensorctl
