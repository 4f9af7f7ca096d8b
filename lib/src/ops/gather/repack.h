// Gathers at the level of tensors.
#pragma once

#include "ops/gather/addressing.h"

namespace tensorctl {

// `source` with the given shape and layout, its elements picked from its payload by `addressing`.
// The caller has checked that every address lies within the payload.
Tensor gathered(const Tensor& source, Shape shape, const Layout& layout, Addressing addressing,
                Verify verify);

}  // namespace tensorctl
