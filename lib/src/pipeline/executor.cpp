#include "pipeline/executor.h"

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "os/machine.h"
#include "tensorctl/error.h"

namespace tensorctl {
namespace {

// These three keep a run within the memory limit on any machine.
constexpr int kMostThreads = 32;
constexpr size_t kBufferBudget = 64 << 20;  // for all but the oldest few tasks
#ifdef TENSORCTL_LARGE_FRAMES
constexpr size_t kStackBytes = 8 << 20;
#else
constexpr size_t kStackBytes = 1 << 20;
#endif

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
    workspace->before_growth = nullptr;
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
// claims another; whoever finishes the oldest task commits all that are ready. A task that needs
// more memory than the budget has left waits until it is among the oldest.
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
  static constexpr size_t kAlwaysInFlight = 4;

  struct Slot {
    std::unique_ptr<Workspace> workspace;
    Work work;
    Commit commit;
    std::exception_ptr error;
    size_t charged = 0;  // its share of charged_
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
    const size_t number = claimed_++;
    Slot& slot = slots_[number % slots_.size()];
    if (!spare_.empty()) {
      slot.workspace = std::move(spare_.back());
      slot.charged = slot.workspace->capacity();
      spare_.pop_back();
    }
    lock.unlock();
    attempt(slot, [&] {
      if (context_.cancel != nullptr && *context_.cancel) {
        throw Error(ErrorKind::kCancelled, "cancelled");
      }
      if (!slot.workspace) slot.workspace = workspace_pool().take();
      slot.workspace->before_growth = [this, &slot, number](size_t bytes) {
        charge(slot, number, bytes);
      };
      slot.work = claim_(*slot.workspace);
    });
    lock.lock();
    closed_ = closed_ || !slot.work;
    return &slot;
  }

  // The oldest tasks never wait, so the run always moves on.
  void charge(Slot& slot, size_t number, size_t bytes) {
    std::unique_lock lock(mutex_);
    room_.wait(lock, [&] {
      return number < committed_ + kAlwaysInFlight || charged_ + bytes <= kBufferBudget;
    });
    charged_ += bytes;
    slot.charged += bytes;
  }

  // Over the budget, a run keeps no more workspaces than its oldest tasks use.
  void take_back(Slot& slot) {
    charged_ -= slot.charged;
    if (!slot.workspace) return;
    const size_t capacity = slot.workspace->capacity();
    const size_t others = spare_.size() + claimed_ - committed_ - 1;
    if (charged_ + capacity > kBufferBudget && others >= kAlwaysInFlight) return;
    charged_ += capacity;
    spare_.push_back(std::move(slot.workspace));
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
      take_back(*slot);
      *slot = {};
      ++committed_;
      closed_ = closed_ || error_;
      room_.notify_all();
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
  size_t charged_ = 0;                             // bytes in workspaces, spare ones too
  size_t claimed_ = 0;
  size_t committed_ = 0;
  bool committing_ = false;
  bool closed_ = false;
};

// Linux often queues a new thread behind its maker though another CPU is idle, and a run of a few
// milliseconds ends before that is put right. Afterwards the thread may again run anywhere.
void move_off_this_cpu(pthread_t thread) {
  cpu_set_t allowed;
  const int here = sched_getcpu();
  if (here < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(here, &others);
  if (pthread_setaffinity_np(thread, sizeof others, &others) == 0)
    pthread_setaffinity_np(thread, sizeof allowed, &allowed);
}

// Threads that serve a run until it ends. std::thread cannot choose the size of a stack.
class Helpers {
 public:
  Helpers(Run& run, size_t count) {
    threads_.reserve(count);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    const auto serve = [](void* served) -> void* {
      static_cast<Run*>(served)->serve();
      return nullptr;
    };
    // Under a limit on memory or processes, fewer threads give the same result.
    for (pthread_t thread{};
         threads_.size() < count && pthread_create(&thread, &attributes, serve, &run) == 0;) {
      threads_.push_back(thread);
      move_off_this_cpu(thread);
    }
    pthread_attr_destroy(&attributes);
  }
  Helpers(const Helpers&) = delete;
  Helpers& operator=(const Helpers&) = delete;
  ~Helpers() {
    for (const pthread_t thread : threads_) pthread_join(thread, nullptr);
  }

 private:
  std::vector<pthread_t> threads_;
};

}  // namespace

int thread_count(const Context& context) {
  if (context.threads > 0) return std::min(context.threads, kMostThreads);
  static const int available = available_cpus();
  return std::min(available, kMostThreads);
}

void run_tasks(const Context& context, int64_t expected_tasks, const Claim& claim) {
  const auto threads = static_cast<size_t>(
      expected_tasks <= 1 ? 1 : std::min<int64_t>(expected_tasks, thread_count(context)));
  Run run(context, claim, threads == 1 ? 1 : 2 * threads);
  {
    const Helpers helpers(run, threads - 1);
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
