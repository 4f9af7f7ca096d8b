// Settings for every file that Highway compiles once for each target. Include it first.
#pragma once

// SSSE3 would add a fifth of the kernels' compile time for CPUs from before 2009, which still get
// the scalar target. The kernels keep vectors in arrays, which scalable vectors do not allow. Such
// an array needs `= {}`: its own constructor is built for no target, and cannot call NEON's.
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#endif
