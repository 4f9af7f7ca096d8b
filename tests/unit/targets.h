// Running a check once for each SIMD target that this CPU has.
#pragma once

// First, as it decides which targets there are.
#include "kernels/simd.h"
//
#include <doctest/doctest.h>
#include <hwy/targets.h>

#include <functional>
#include <string>

namespace tensorctl::test {

inline void on_every_target(const std::function<void()>& body) {
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    INFO("target ", std::string(hwy::TargetName(target)));
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace tensorctl::test
