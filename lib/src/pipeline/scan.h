// Pulls payloads through the executor block by block. One run spans all the tensors, and small
// ones share a task.
#pragma once

#include <limits>
#include <span>

#include "pipeline/executor.h"
#include "pipeline/payload.h"
#include "tensorctl/error.h"

namespace tensorctl {

// A payload, and what to do with its bytes.
struct Job {
  PayloadPtr payload;
  int64_t unit = 1;  // blocks are cut at multiples of this
  int64_t max_block = std::numeric_limits<int64_t>::max();
  bool accepts_tiles = false;
  // If it has bytes, a block may come already in its place there, and a tile may bypass `process`.
  CallerMemory target;

  // These three may be empty. `begin` and `end` run in order, around the blocks' commits.
  std::function<void()> begin;
  std::function<void()> end;
  // Once this is true, the rest of the payload is neither committed nor checked. It is called
  // from any thread.
  std::function<bool()> satisfied;

  // Runs in parallel. The block stays valid until the returned commit has run.
  std::function<Commit(const Block& block, Workspace& workspace)> process;
};

// Runs a job for each tensor. `make_job` is called in order and just in time. Errors name the
// tensor, and progress is reported. With `on_error`, a job that cannot be made or read ends there
// in place of Job::end, and the others go on.
using OnError = std::function<void(size_t index, const Error& error)>;
void scan(const Context& context, std::span<const Tensor> tensors,
          const std::function<Job(size_t index)>& make_job, const OnError& on_error = {});

// For a pass that is part of some larger work: errors are left for the caller to name, and only a
// long pass reports progress.
void scan(const Context& context, Job job);

// Fills the target, which has the payload's size, with all of the tensor's bytes.
void scan_into(const Context& context, const Tensor& tensor, const CallerMemory& target);

}  // namespace tensorctl
