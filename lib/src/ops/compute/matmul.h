// NumPy's @, for one or two axes.
#pragma once

#include "ops/compute/term.h"

namespace tensorctl {

// The product is made a block of rows at a time, and never exists as a whole.
Term matrix_product(const Term& a, const Term& b);

}  // namespace tensorctl
