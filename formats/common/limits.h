// Reading a header of several pieces within the limit on headers.
#pragma once

#include "core/limits.h"
#include "store/source.h"

namespace tensorctl {

// The next `count` bytes of a header that began at `start`, unless they would take it past the
// limit. `what` is as in Source::read.
std::string read_in_header(Source& source, int64_t start, uint64_t count, std::string_view what);

}  // namespace tensorctl
