// libFuzzer's entry points. scripts/fuzz-target sets the variables that choose the target, the
// folder for its seeds and its CPU seconds. With no target, the program lists them.
#include <fmt/core.h>
#include <sys/time.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <fstream>

#include "fuzz/mutator.h"
#include "fuzz/targets.h"

extern "C" size_t LLVMFuzzerMutate(std::uint8_t* data, size_t size, size_t max_size);
// NOLINTBEGIN(bugprone-reserved-identifier): these are the runtime's names.
extern "C" void __llvm_profile_reset_counters();
extern "C" int __llvm_profile_write_file();
extern "C" void __lsan_do_leak_check();
// NOLINTEND(bugprone-reserved-identifier)

namespace {

using tensorctl::fuzz::Target;

// libFuzzer's own limits go by the wall clock, which means little on a busy machine.
constexpr int kMostCpuSecondsAnInput = 30;

const Target* chosen = nullptr;
double deadline = 0;  // in CPU seconds; 0 if there is none
double start = 0;
std::int64_t cases = 0;

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

void abort_after(int seconds) {
  const itimerval timer{.it_value = {.tv_sec = seconds}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

// At SIGUSR1 libFuzzer leaves between two inputs, but by _Exit, so what exit would do comes first.
void finish() {
  deadline = 0;
  fmt::print(stderr, "finished: {} cases in {:.1f} CPU seconds\n", cases, cpu_seconds() - start);
  __llvm_profile_write_file();
  __lsan_do_leak_check();
  std::raise(SIGUSR1);
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  const char* name = std::getenv("TENSORCTL_FUZZ_TARGET");
  for (const Target& target : tensorctl::fuzz::all_targets()) {
    if (name == nullptr) fmt::print("{}:{}:{}\n", target.name, target.parsers, target.dictionaries);
    if (name != nullptr && target.name == name) chosen = &target;
  }
  if (chosen == nullptr) {
    if (name != nullptr) fmt::print(stderr, "there is no fuzz target '{}'\n", name);
    std::exit(name == nullptr ? 0 : 2);
  }
  if (const char* folder = std::getenv("TENSORCTL_FUZZ_CORPUS")) {
    int number = 0;
    for (const std::string& seed : chosen->seeds()) {
      std::ofstream(fmt::format("{}/seed-{}", folder, number++), std::ios::binary) << seed;
    }
  }
  __llvm_profile_reset_counters();  // making the seeds covers no parser
  std::signal(SIGPROF, [](int) { std::abort(); });
  start = cpu_seconds();
  if (const char* seconds = std::getenv("TENSORCTL_FUZZ_SECONDS"))
    deadline = start + std::strtod(seconds, nullptr);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  abort_after(kMostCpuSecondsAnInput);
  chosen->run(std::string(data, data + size));
  ++cases;
  if (deadline > 0 && cpu_seconds() >= deadline) finish();
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(std::uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::minstd_rand random(seed);
  const bool by_number = random() % 3 == 0;
  std::string input(data, data + (by_number ? size : LLVMFuzzerMutate(data, size, max_size)));
  if (by_number) tensorctl::fuzz::put_edge_number(input, random);
  // Not always, since the checks of those fields are to be tried too.
  if (chosen->repair != nullptr && random() % 8 != 0) chosen->repair(input);
  return input.copy(reinterpret_cast<char*>(data), max_size);
}
