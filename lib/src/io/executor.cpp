#include "io/executor.h"

#include <sched.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "tensorctl/error.h"

namespace tensorctl {
namespace {

// Workspaces outlive a run, since one command may make thousands of small runs.
class WorkspacePool {
 public:
  std::unique_ptr<Workspace> take() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return std::make_unique<Workspace>();
    auto workspace = std::move(idle_.back());
    idle_.pop_back();
    return workspace;
  }

  void give(std::unique_ptr<Workspace> workspace) {
    workspace->reset();
    const std::lock_guard lock(mutex_);
    if (idle_.size() < kMostKept && workspace->capacity() <= kLargestKept) {
      idle_.push_back(std::move(workspace));
    }
  }

 private:
  static constexpr size_t kMostKept = 8;
  static constexpr size_t kLargestKept = 4 << 20;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Workspace>> idle_;
};

WorkspacePool& workspace_pool() {
  static WorkspacePool pool;
  return pool;
}

// A thread never waits for its turn to commit. It leaves the finished task in a ring of slots and
// claims another; whoever finishes the oldest task commits all that are ready. The size of the
// ring bounds the memory.
class Run {
 public:
  Run(const Context& context, const Claim& claim, size_t window)
      : context_(context), claim_(claim), slots_(window) {}

  void serve() {
    while (Slot* slot = claim_next()) {
      if (slot->work) {
        attempt(*slot, [&] { slot->commit = slot->work(); });
        slot->workspace->hold(nullptr);
      }
      finish(*slot);
    }
  }

  void conclude() {
    slots_.clear();
    for (auto& workspace : spare_) workspace_pool().give(std::move(workspace));
    if (error_) std::rethrow_exception(error_);
  }

 private:
  struct Slot {
    std::unique_ptr<Workspace> workspace;
    Work work;
    Commit commit;
    std::exception_ptr error;
    bool ready = false;
  };

  template <typename Step>
  static void attempt(Slot& slot, const Step& step) {
    try {
      step();
    } catch (...) {
      slot.error = std::current_exception();
    }
  }

  Slot* claim_next() {
    const std::lock_guard claiming(claim_mutex_);
    std::unique_lock lock(mutex_);
    room_.wait(lock, [&] { return closed_ || claimed_ - committed_ < slots_.size(); });
    if (closed_) return nullptr;
    Slot& slot = slots_[claimed_++ % slots_.size()];
    if (!spare_.empty()) {
      slot.workspace = std::move(spare_.back());
      spare_.pop_back();
    }
    lock.unlock();
    attempt(slot, [&] {
      if (context_.cancel != nullptr && *context_.cancel) {
        throw Error(ErrorKind::kCancelled, "cancelled");
      }
      if (!slot.workspace) slot.workspace = workspace_pool().take();
      slot.work = claim_(*slot.workspace);
    });
    lock.lock();
    closed_ = closed_ || !slot.work;
    return &slot;
  }

  void finish(Slot& finished) {
    std::unique_lock lock(mutex_);
    finished.ready = true;
    closed_ = closed_ || finished.error;
    if (committing_) return;
    committing_ = true;
    for (Slot* slot = &oldest(); slot->ready; slot = &oldest()) {
      lock.unlock();
      if (!error_ && slot->commit) attempt(*slot, slot->commit);
      if (!error_) error_ = slot->error;
      slot->work = nullptr;
      slot->commit = nullptr;
      if (slot->workspace) slot->workspace->reset();
      lock.lock();
      if (slot->workspace) spare_.push_back(std::move(slot->workspace));
      *slot = {};
      ++committed_;
      closed_ = closed_ || error_;
      room_.notify_one();  // only the holder of claim_mutex_ can be waiting
    }
    committing_ = false;
  }

  Slot& oldest() { return slots_[committed_ % slots_.size()]; }

  const Context& context_;
  const Claim& claim_;
  std::mutex claim_mutex_;
  std::exception_ptr error_;  // belongs to whoever is committing

  std::mutex mutex_;  // guards the rest
  std::condition_variable room_;
  std::vector<Slot> slots_;
  std::vector<std::unique_ptr<Workspace>> spare_;  // a stack: the last used is still in cache
  size_t claimed_ = 0;
  size_t committed_ = 0;
  bool committing_ = false;
  bool closed_ = false;
};

}  // namespace

int thread_count(const Context& context) {
  if (context.threads > 0) return context.threads;
  static const int available = [] {
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0) return CPU_COUNT(&cpus);
    return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  }();
  return available;
}

void run_tasks(const Context& context, int64_t expected_tasks, const Claim& claim) {
  const auto threads = static_cast<size_t>(
      std::clamp<int64_t>(expected_tasks, 1, static_cast<int64_t>(thread_count(context))));
  Run run(context, claim, threads == 1 ? 1 : 2 * threads);
  {
    std::vector<std::jthread> helpers;
    helpers.reserve(threads);
    try {
      while (helpers.size() + 1 < threads) helpers.emplace_back([&run] { run.serve(); });
    } catch (const std::system_error&) {
      // A limit on memory or processes: fewer threads give the same result.
    }
    run.serve();
  }
  run.conclude();
}

void run_indexed(const Context& context, int64_t count,
                 const std::function<Commit(int64_t index, Workspace&)>& work) {
  int64_t next = 0;
  run_tasks(context, count, [&](Workspace& workspace) -> Work {
    if (next == count) return {};
    return [&work, &workspace, index = next++] { return work(index, workspace); };
  });
}

}  // namespace tensorctl
