// From a bound to the real result, so that the two cannot disagree about anything but the count.
#pragma once

#include "pipeline/payload.h"
#include "tensorctl/search.h"

namespace tensorctl {

// `rows` replaces a symbolic first extent.
Tensor result_within(const Bound& bound, int64_t rows, const Tensor& source, PayloadPtr payload);

// The number of rows that NonzeroOptions::size asks for.
std::optional<int64_t> fixed_rows(const Tensor& tensor, const NonzeroOptions& options);

// The shape that a tensor and its mask broadcast to. Throws if they do not, or the mask is no bool.
Shape masked_shape(const Tensor& tensor, const Tensor& mask);

}  // namespace tensorctl
