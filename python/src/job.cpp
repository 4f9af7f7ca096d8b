#include "job.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <system_error>

#include "vocabulary.h"

namespace tensorctl::python {
namespace {

std::atomic<int> chosen_threads = 0;

}  // namespace

struct Job::State {
  explicit State(Work given) : work(std::move(given)) {
    if (ended < 0) throw std::system_error(errno, std::generic_category(), "cannot start the work");
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { close(ended); }

  void run() {
    const auto keep_note = [this](const std::string& note) {
      const std::lock_guard lock(mutex);
      notes.push_back(note);
    };
    try {
      result = work({.threads = chosen_threads,
                     .on_note = keep_note,
                     .cancel = &is_cancelled,
                     .vocabulary = keyword_for});
    } catch (...) {
      error = std::current_exception();
    }
    has_ended = true;
    eventfd_write(ended, 1);
  }

  Work work;
  Result result;
  std::exception_ptr error;
  int ended = eventfd(0, EFD_CLOEXEC);
  std::atomic<bool> has_ended = false;
  std::atomic<bool> is_cancelled = false;
  std::mutex mutex;  // guards the notes
  std::vector<std::string> notes;
};

Job::Job(Work work)
    : state_(std::make_unique<State>(std::move(work))), thread_(&State::run, state_.get()) {}

Job::~Job() {
  if (state_->has_ended) {
    thread_.join();
    return;
  }
  // It is stuck on a silent server or pipe. All that it may yet touch is left to it for good.
  cancel();
  thread_.detach();
  [[maybe_unused]] const State* kept = state_.release();
}

int Job::descriptor() const { return state_->ended; }

void Job::cancel() { state_->is_cancelled = true; }

nb::object Job::result() {
  if (!state_->has_ended) throw std::logic_error("the job has not ended");
  if (state_->error) std::rethrow_exception(state_->error);
  return state_->result();
}

std::vector<std::string> Job::notes() const {
  const std::lock_guard lock(state_->mutex);
  return state_->notes;
}

void set_threads(int count) { chosen_threads = count; }

}  // namespace tensorctl::python
