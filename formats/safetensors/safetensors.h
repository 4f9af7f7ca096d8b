// safetensors: a length, a JSON header, and data that the tensors tile exactly.
#pragma once

#include "format.h"

namespace tensorctl {

extern const Format kSafetensorsFormat;

}  // namespace tensorctl
