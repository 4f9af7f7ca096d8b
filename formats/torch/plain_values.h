// The values of a checkpoint that are not tensors, as names and metadata.
#pragma once

#include "torch/pickle.h"

namespace tensorctl {

// The text of a string, a name, a path or a device.
std::optional<std::string> plain_text(Value value);

// The JSON of any plain value, or of a list of them.
std::optional<std::string> plain_json(Value value);

// What a dict's key adds to a name.
std::string key_text(Value key);

}  // namespace tensorctl
