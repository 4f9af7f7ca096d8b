// Writing a .tensor file of deltas.
#pragma once

#include "format.h"

namespace tensorctl {

// `bases` has an entry for each tensor, which is null if it has no base.
void write_delta_file(Bundle bundle, const std::vector<const Tensor*>& bases,
                      const Writing& writing);

}  // namespace tensorctl
