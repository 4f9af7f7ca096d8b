// New tensors. Each element follows from its position alone.
#pragma once

#include "ops/compute/term.h"

namespace tensorctl {

// float32.
Term filled(const Shape& shape, double value);

// Of constants: int64 if all are integers, and otherwise float32.
Term arange(const Term& start, const Term& stop, const Term& step);

enum class Distribution { kUniform, kNormal };

// float32, from 0 up to 1 or of deviation 1. Each `stream` of a seed has other values.
Term random_values(const Shape& shape, Distribution distribution, uint64_t seed, uint64_t stream);

}  // namespace tensorctl
