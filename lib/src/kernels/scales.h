// Turning codes into values: (code - zero) * scale.
#pragma once

#include "core/bytes.h"

namespace tensorctl {

// `values` are float32, in runs of `run` elements. `scales` has a float64 for each run, and so has
// `zeros` unless it is empty. The product is rounded once.
void apply_scales(MutableBytes values, int64_t run, Bytes scales, Bytes zeros);

}  // namespace tensorctl
