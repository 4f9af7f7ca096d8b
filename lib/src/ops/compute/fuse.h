// Terms as lazy, row-major tensors.
#pragma once

#include "ops/compute/term.h"

namespace tensorctl {

// In the dtype of the term's lane.
Tensor computed(const Term& term);

// A leaf's own tensor, of whatever dtype and layout; otherwise computed().
Tensor tensor_of(const Term& term);

// The one place where values lose precision.
Tensor narrowed(const Term& term, const DType& dtype, const CastOptions& options);

// For work that reads its argument several times. `use` is called now for the description, and
// again for each pass, with an argument that is then cheap to read.
Term with_rereading(const Term& argument, std::string description,
                    const std::function<Term(const Term& argument)>& use);

}  // namespace tensorctl
