// The one payload that moves elements: repacks, slices, strided views and broadcasts.
#pragma once

#include "ops/gather/addressing.h"

namespace tensorctl {

// Whether the gather below would leave every element where it is.
bool is_identity(const Geometry& result, const Addressing& addressing, int64_t source_elements);

// The elements (of `width` bytes) that `addressing` picks from `source`, in the order of `result`,
// with zeros for padding. The caller has checked that every address lies within the source.
// With Verify::kNothing, only the part of the source that is picked from is read.
PayloadPtr gather(PayloadPtr source, const Addressing& addressing, const Geometry& result,
                  int64_t width, Verify verify);

}  // namespace tensorctl
