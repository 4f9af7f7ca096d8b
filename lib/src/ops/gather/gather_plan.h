// How a gather cuts its result into blocks.
#pragma once

#include "ops/gather/addressing.h"

namespace tensorctl {

struct GatherPlan {
  Geometry geometry;  // of the result, in words
  Addressing source;  // in words, with an entry for each axis of `geometry`
  int64_t word = 1;   // bytes
  AccessPattern pattern;
  Shape tile;  // words along each physical axis, if pattern.tiles > 0

  // The whole result as one box.
  Box everything() const;
  std::string describe() const;
};

// For a result that is not empty. `source` counts elements of `width` bytes.
GatherPlan plan_gather(Geometry result, Addressing source, int64_t width, int64_t source_bytes);

}  // namespace tensorctl
