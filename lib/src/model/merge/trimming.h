// Choosing the entries of a tensor that are largest in magnitude, exactly and in fixed memory.
#pragma once

#include "ops/compute/term.h"

namespace tensorctl {

// True for the share `density` of the entries, and for at least one unless that is 0. Of equal
// magnitudes, the lower index wins. It reads `values` now, up to three times.
Term among_largest(const Term& values, double density, const Context& context);

[[noreturn]] void fail_not_finite();

}  // namespace tensorctl
