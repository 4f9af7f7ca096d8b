// Calling a kernel's version for this CPU. Highway's own dispatch needs its shared library, which
// on Debian calibrates a timer for 5 ms whenever it is loaded; its headers need nothing.
// Include this before any of them, as it decides which targets there are.
#pragma once

// SSSE3 would add a fifth of the kernels' compile time for CPUs from before 2009, which still get
// the scalar target. The kernels keep vectors in arrays, which scalable vectors do not allow. Such
// an array needs `= {}`: its own constructor is built for no target, and cannot call NEON's.
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#endif

#include <hwy/targets.h>

#include <array>
#include <cstdint>

namespace tensorctl {

// As a set of Highway's target bits.
int64_t supported_targets();

// The best of the supported targets. Tests may Update() it to another.
hwy::ChosenTarget& chosen_target();

}  // namespace tensorctl

// The version of `kernel` for the chosen target. Use it after hwy/highway.h, within HWY_ONCE.
#define TENSORCTL_DISPATCH(kernel)                                                   \
  (*std::array<decltype(&HWY_STATIC_DISPATCH(kernel)), HWY_MAX_DYNAMIC_TARGETS + 2>{ \
      nullptr, HWY_CHOOSE_TARGET_LIST(kernel), HWY_CHOOSE_FALLBACK(kernel)}          \
        .at(chosen_target().GetIndex()))
