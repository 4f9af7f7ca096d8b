// Typed metadata values as bytes.
#pragma once

#include "tensorctl/tensor.h"

namespace tensorctl {

// Appends a number or a bool, little-endian. Returns false unless `text` is one of that kind.
bool append_metadata_scalar(std::string& out, MetadataType::Kind kind, std::string_view text);

}  // namespace tensorctl
