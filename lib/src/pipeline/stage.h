// Payloads that transform another one piece by piece, in the same order: casts, byte swaps,
// packing, padding.
#pragma once

#include "pipeline/payload.h"

namespace tensorctl {

// The state of a stage for one pass.
struct StagePass {
  // Runs in parallel. `offset` is that of `out` in the result.
  std::function<void(Bytes in, MutableBytes out, int64_t offset)> apply;
  std::function<void()> finish;  // may be empty
};

struct Stage {
  std::string description;
  int64_t size = 0;  // of the result
  // Every `in_unit` bytes give `out_unit` bytes. The last unit of either may be short.
  int64_t in_unit = 1;
  int64_t out_unit = 1;
  bool in_place = false;  // `out` is the same memory as `in`
  // Called in a task's claim, so it may read other payloads.
  std::function<StagePass(const Context& context)> start;
};

// Stage::start for a stage that needs no state.
inline auto stateless(decltype(StagePass::apply) apply) {
  return [apply = std::move(apply)](const Context&) { return StagePass{apply}; };
}

PayloadPtr staged(PayloadPtr source, Stage stage);

// A stage with no state that changes pieces of `unit` bytes where they lie.
PayloadPtr in_place_stage(PayloadPtr source, std::string description, int64_t unit,
                          std::function<void(Bytes in, MutableBytes out, int64_t offset)> apply);

// All but the first few bytes of a stored payload. They are still read, for a checksum's sake.
PayloadPtr without_prefix(PayloadPtr source, int64_t prefix);

}  // namespace tensorctl
