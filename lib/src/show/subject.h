// What print and plot look at.
#pragma once

#include <string>
#include <string_view>

#include "tensorctl/json.h"
#include "tensorctl/transform.h"

namespace tensorctl {

// The slice of the tensor's values; nothing is read. Throws, naming `job`, if it has none.
Tensor subject_of(const Tensor& tensor, const Slice& slice, std::string_view job);

// The file, the name, the dtype as it is stored, and `shape`.
JsonObject json_head(const Tensor& tensor, const Shape& shape);

}  // namespace tensorctl
