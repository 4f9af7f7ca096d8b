// Operations over axes.
#pragma once

#include "ops/compute/term.h"

namespace tensorctl {

enum class Fold { kSum, kMean, kStd, kNorm, kMin, kMax, kArgMin, kArgMax, kAny, kAll };

// Over the `given` axes, which may be negative, or else over all.
Term reduced(Fold fold, const Term& term, const std::optional<Shape>& given = {},
             bool keep_axes = false);

Term softmax(const Term& term, int64_t axis);

// The `k` largest along the axis, or their indices: largest first, and ties to the lower index.
Term top(const Term& term, int64_t k, int64_t axis, bool gives_index);

}  // namespace tensorctl
