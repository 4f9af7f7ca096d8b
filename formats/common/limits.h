// The limits on a whole file, which readers and writers share.
#pragma once

#include "io/source.h"

namespace tensorctl {

void check_tensor_count(size_t count);
void check_header_size(uint64_t bytes);

// The next `count` bytes of a header that began at `start`, unless they would take it past the
// limit. `what` is as in Source::read.
std::string read_in_header(Source& source, int64_t start, uint64_t count, std::string_view what);

}  // namespace tensorctl
