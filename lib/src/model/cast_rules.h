// Which tensors of a set a cast takes.
#pragma once

#include <span>

#include "tensorctl/select.h"

namespace tensorctl {

// As choose_casts(), for tensors that lie in several lists.
std::vector<CastChoice> choose_casts_among(std::span<const Tensor* const> tensors, const DType& to,
                                           const CastRules& rules);

}  // namespace tensorctl
