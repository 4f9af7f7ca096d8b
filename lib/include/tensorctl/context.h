// What a caller tells every function that moves bytes.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>

namespace tensorctl {

// The callbacks may run on any of the library's threads, and must be thread-safe.
struct Context {
  // 0: as many as the CPUs that the process may use. Results never depend on it.
  int threads = 0;
  // Receives remarks that are not errors, as one printable line each.
  std::function<void(const std::string& note)> on_note;
  // Bytes done and in all, for the current pass over the data.
  std::function<void(std::int64_t done, std::int64_t total)> on_progress;
  // Once this is true, work stops at the next block with ErrorKind::kCancelled.
  const std::atomic<bool>* cancel = nullptr;
};

// The SIMD instruction set chosen for this CPU, such as "AVX2".
std::string simd_target();

}  // namespace tensorctl
