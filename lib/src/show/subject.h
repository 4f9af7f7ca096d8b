// What print and plot look at.
#pragma once

#include <string>
#include <string_view>

#include "tensorctl/transform.h"

namespace tensorctl {

// The slice of the tensor's values; nothing is read. Throws, naming `job`, if it has none.
Tensor subject_of(const Tensor& tensor, const Slice& slice, std::string_view job);

// An open JSON object with the file, the name, the dtype as it is stored, and `shape`.
std::string json_head(const Tensor& tensor, const Shape& shape);

}  // namespace tensorctl
