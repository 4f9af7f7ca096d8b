// Running a check once for each SIMD target that this CPU has.
#pragma once

// First, as it decides which targets there are.
#include "kernels/dispatch.h"
//
#include <doctest/doctest.h>
#include <hwy/targets.h>

#include <functional>
#include <string>

#include "tensorctl/tensor.h"

namespace tensorctl::test {

inline void on_every_target(const std::function<void()>& body) {
  for (int64_t rest = supported_targets(); rest != 0; rest &= rest - 1) {
    const int64_t target = rest & -rest;
    chosen_target().Update(target);
    INFO("target ", std::string(hwy::TargetName(target)));
    REQUIRE(simd_target() == hwy::TargetName(target));
    body();
  }
  chosen_target().DeInit();
}

}  // namespace tensorctl::test
