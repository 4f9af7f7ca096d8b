// The models of runtimes on devices, whose constants are read as tensors.
#pragma once

#include "format.h"

namespace tensorctl {

extern const Format kTfliteFormat;
extern const Format kPteFormat;  // and .ptd

}  // namespace tensorctl
