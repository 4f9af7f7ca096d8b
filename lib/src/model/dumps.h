// Raw data from a device, which is described by the tensor that it is compared with.
#pragma once

#include "tensorctl/pairing.h"

namespace tensorctl {

inline bool is_dump(const Tensor& tensor) { return tensor.origin().lacks_shape; }

// Also applies PairingOptions::from, and then the source's slice. Returns whether that layout fits
// any pair.
bool describe_dumps(std::vector<TensorPair>& pairs, const ModelSource& source,
                    const PairingOptions& options);

}  // namespace tensorctl
