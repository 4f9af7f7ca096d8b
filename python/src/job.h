// A call of the library on a thread of its own, which never touches the interpreter. Python waits
// on a descriptor, so it holds no lock meanwhile and still runs its signal handlers.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "tensorctl/tensor.h"

namespace tensorctl::python {

namespace nb = nanobind;

class Job {
 public:
  // The work runs without the GIL, and what it returns runs with it. What the work has captured is
  // released with the GIL, so it may hold Python's objects.
  using Result = std::function<nb::object()>;
  using Work = std::function<Result(const Context&)>;

  explicit Job(Work work);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  // Readable once the work has ended.
  int descriptor() const;
  void cancel();
  // These two are for then. The first throws what the work threw.
  nb::object result();
  std::vector<std::string> notes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
  std::thread thread_;
};

// For work that returns a value of a type that nanobind knows.
template <typename Work>
Job* start(Work work) {
  return new Job([work = std::move(work)](const Context& context) -> Job::Result {
    return [value = work(context)]() mutable { return nb::cast(std::move(value)); };
  });
}

// Context::threads for later jobs.
void set_threads(int count);

}  // namespace tensorctl::python
