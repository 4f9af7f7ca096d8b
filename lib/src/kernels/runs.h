// Copying a run of bytes for each step of a loop nest: the kernel for whatever is no transpose.
#pragma once

#include "kernels/loops.h"

namespace tensorctl {

void copy_runs(Loops loops, const uint8_t* from, uint8_t* to, int64_t run);

}  // namespace tensorctl
