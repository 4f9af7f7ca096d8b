// The rules that every tensor description obeys.
#pragma once

#include "tensorctl/tensor.h"

namespace tensorctl {

// Checks a description against the limits and itself, and returns its payload's size. Readers
// run it on opening and writers before writing.
std::int64_t checked_nbytes(const Tensor& tensor);

// The payload. Throws, with the reason, for an unreadable entry.
const std::shared_ptr<const Payload>& payload_of(const Tensor& tensor);

}  // namespace tensorctl
