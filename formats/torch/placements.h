// Which elements of a DTensor one rank holds.
#pragma once

#include "tensorctl/tensor.h"
#include "torch/pickle.h"

namespace tensorctl {

// `spec` is a DTensorSpec, and `piece` has its global shape and placements. It gets `held`, or else
// an `obstacle`.
void locate_piece(Value spec, RankPiece& piece);

}  // namespace tensorctl
