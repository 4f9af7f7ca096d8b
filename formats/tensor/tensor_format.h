// .tensor: one line of JSON, then the payloads. docs/tensor-format.md defines it.
#pragma once

#include "format.h"

namespace tensorctl {

extern const Format kTensorFormat;

// Whether `head` could begin a header line of either form.
bool starts_like_header(std::string_view head);

}  // namespace tensorctl
