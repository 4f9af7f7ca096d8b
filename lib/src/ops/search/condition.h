// A Condition, made ready for one dtype.
#pragma once

#include "core/bytes.h"
#include "tensorctl/search.h"

namespace tensorctl {

// Sets a mark for each of `count` unpacked values that meets the condition. Thread-safe.
using Marker = std::function<void(const uint8_t* values, int64_t count, uint8_t* marks)>;

// Throws if the condition means nothing for the dtype.
Marker marker_for(const DType& dtype, const Condition& condition);

}  // namespace tensorctl
