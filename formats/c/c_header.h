// Tensors as arrays in a C header, for firmware and tests. It is only written.
#pragma once

#include "format.h"

namespace tensorctl {

extern const Format kCFormat;

}  // namespace tensorctl
