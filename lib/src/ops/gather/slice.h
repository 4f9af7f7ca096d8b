// Slices, as changes to where a gather looks.
#pragma once

#include "ops/gather/addressing.h"
#include "tensorctl/transform.h"

namespace tensorctl {

// Replaces `shape` and `addressing` with those of the slice.
void apply_slice(const Slice& slice, Shape& shape, Addressing& addressing);

}  // namespace tensorctl
