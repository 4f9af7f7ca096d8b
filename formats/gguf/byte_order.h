// The data of big-endian GGUF files.
#pragma once

#include "pipeline/payload.h"

namespace tensorctl::gguf {

// The same values as little-endian bytes. Null for a block type whose byte order is not known.
PayloadPtr to_little_endian(PayloadPtr payload, const DType& dtype);

}  // namespace tensorctl::gguf
