// Payloads that are computed from the matching ranges of others, in the same order: casts, byte
// swaps, packing, scaling, comparisons.
#pragma once

#include <limits>
#include <span>

#include "pipeline/payload.h"

namespace tensorctl {

struct StageInput {
  PayloadPtr payload;
  // So many of its bytes go into Stage::out_unit bytes. The last unit of any side may be short.
  int64_t unit = 1;
  // Named in this input's errors, where that is not the tensor that the result belongs to.
  std::optional<Tensor> owner;
  // It is much smaller than the first input, and has no say in how long blocks are.
  bool is_minor = false;
};

// The state of a stage for one pass.
struct StagePass {
  // Runs in parallel, with the same units of each input. `offset` is that of `out` in the whole
  // result, even in a pass over a part of it.
  std::function<void(std::span<const Bytes> in, MutableBytes out, int64_t offset)> apply;
  std::function<void()> finish;  // may be empty
};

struct Stage {
  std::string description;
  int64_t size = 0;  // of the result
  int64_t out_unit = 1;
  bool in_place = false;  // `out` is the same memory as the first input
  std::function<StagePass()> start;
  int64_t longest_block = std::numeric_limits<int64_t>::max();  // for a stage with many inputs
};

// Stage::start for a stage that needs no state.
inline auto stateless(decltype(StagePass::apply) apply) {
  return [apply = std::move(apply)] { return StagePass{apply}; };
}

PayloadPtr staged(std::vector<StageInput> inputs, Stage stage);

// Payload::describe for an input other than the first.
void describe_alongside(const Payload& input, std::vector<std::string>& steps);

// A stage with no state that changes pieces of `unit` bytes where they lie.
PayloadPtr in_place_stage(PayloadPtr source, std::string description, int64_t unit,
                          std::function<void(MutableBytes bytes, int64_t offset)> apply);

}  // namespace tensorctl
