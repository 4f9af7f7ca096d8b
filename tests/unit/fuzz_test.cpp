// The fuzz targets, without the fuzzer: on their seeds, and on all that fuzzing has found.
#include <sys/resource.h>

#include <filesystem>

#include "fuzz/targets.h"
#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

TEST_CASE("every seed is accepted, and breaks no rule when it is cut at any length") {
  for (const fuzz::Target& target : fuzz::all_targets()) {
    for (const std::string& seed : target.seeds()) {
      INFO(target.name, ": ", printable(seed));
      CHECK(target.run(seed));
      for (size_t size = 0; size < seed.size(); ++size)
        CHECK_NOTHROW(target.run(seed.substr(0, size)));
    }
  }
}

int64_t peak_kibibytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

// A finding is named TARGET-WHAT.VERDICT, where the verdict is "accepted" or "refused".
TEST_CASE("what fuzzing found stays mended") {
  int findings = 0;
  for (const auto& entry : std::filesystem::directory_iterator(project_path("tests/data/fuzz"))) {
    const std::string name = entry.path().filename();
    const auto& targets = fuzz::all_targets();
    const auto target = std::find_if(targets.begin(), targets.end(), [&](const fuzz::Target& t) {
      return name.starts_with(t.name + "-");
    });
    INFO(name);
    REQUIRE(target != targets.end());
    const int64_t peak = peak_kibibytes();
    CHECK(target->run(read_project_file("tests/data/fuzz/" + name)) == name.ends_with(".accepted"));
    CHECK(peak_kibibytes() - peak < 64 << 10);
    ++findings;
  }
  CHECK(findings > 0);
}

}  // namespace
}  // namespace tensorctl::test
