// The one place that runs threads. Every task goes through three steps:
//
//   claim   one at a time, in order   decide what the task is; read from pipes
//   work    in parallel               read from files; compute
//   commit  one at a time, in order   write; merge results
//
// An error takes its task's place in the order, so the earliest task's error is the one thrown,
// and everything before it has been committed.
#pragma once

#include <functional>

#include "pipeline/workspace.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

using Commit = std::function<void()>;  // may be empty
using Work = std::function<Commit()>;
// Returns an empty Work when there are no more tasks. The workspace is the task's own until its
// commit has returned. A claim may itself call run_tasks.
using Claim = std::function<Work(Workspace&)>;

// Context::threads, with 0 worked out.
int thread_count(const Context& context);

// `expected_tasks` only saves starting threads that would find nothing to do.
void run_tasks(const Context& context, int64_t expected_tasks, const Claim& claim);

// Runs the tasks numbered from 0 to count - 1.
void run_indexed(const Context& context, int64_t count,
                 const std::function<Commit(int64_t index, Workspace&)>& work);

}  // namespace tensorctl
