// libFuzzer's entry points. scripts/fuzz sets the two variables that choose the target and the
// folder for its seeds; with no target, the program lists them.
#include <fmt/core.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "fuzz/targets.h"

namespace {

const tensorctl::fuzz::Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  const char* name = std::getenv("TENSORCTL_FUZZ_TARGET");
  for (const tensorctl::fuzz::Target& target : tensorctl::fuzz::all_targets()) {
    if (name == nullptr) fmt::print("{}\n", target.name);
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
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  chosen->run(std::string(data, data + size));
  return 0;
}
