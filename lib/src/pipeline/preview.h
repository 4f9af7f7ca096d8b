// Looking at the start of a payload before the real pass over it.
#pragma once

#include "pipeline/payload.h"

namespace tensorctl {

// About `size` bytes from the start. Nothing is verified.
std::string preview(const Context& context, const Payload& payload, int64_t size);

// The same for a payload that is not empty and can be read only once, which is replaced by one that
// remembers those bytes. Its pass must have the same `context`.
std::string preview_once(const Context& context, PayloadPtr& payload, int64_t size);

}  // namespace tensorctl
