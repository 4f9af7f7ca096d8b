// Reducing a matrix to the cells of a heatmap or a line. Blocks are merged in order, so no result
// depends on the threads.
#pragma once

#include <vector>

#include "show/tally.h"

namespace tensorctl {

// An axis cut into cells of `step` entries, of which the last may be short.
struct Cut {
  int64_t extent = 1;
  int64_t step = 1;

  int64_t cells() const;
};

// Takes the tensor as a matrix that is not empty, and gives a tally a cell, row by row.
std::vector<Tally> tally_cells(const Tensor& tensor, Cut rows, Cut columns, const Context& context);

}  // namespace tensorctl
