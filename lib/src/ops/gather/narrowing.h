// Cuts a gather's source down to what the gather reads, so that a slice costs what the slice costs.
#pragma once

#include "ops/gather/addressing.h"

namespace tensorctl {

struct GatherSource {
  PayloadPtr payload;
  Addressing addressing;
  int64_t width = 1;  // bytes of an element

  // Whether a gather can read it where it lies. If not, all of it is spooled.
  bool can_map() const;
};

// Keeps the elements from the first to the last that a result of these extents has.
void trim_ends(GatherSource& source, const Shape& extents);

// After trim_ends: leaves out regular gaps, if they are at least half of the source. The payload
// may then read far more than it gives, so it must be read in its own blocks, as a spool does.
void drop_gaps(GatherSource& source, const Shape& extents);

}  // namespace tensorctl
