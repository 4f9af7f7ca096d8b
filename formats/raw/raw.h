// Headerless bytes, described by flags or by a sidecar.
#pragma once

#include "format.h"

namespace tensorctl {

extern const Format kRawFormat;

}  // namespace tensorctl
