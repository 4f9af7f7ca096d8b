// Rearranging bits within a stream of elements: packing and byte order.
#pragma once

#include "core/bytes.h"

namespace tensorctl {

// Gives each element of 2 or 4 `bits` a byte of `out`, with the value in the low bits.
void unpack_bits(int64_t bits, Bytes in, MutableBytes out);

// The inverse. High bits of the input are ignored, and the last byte is padded with zeros.
void pack_bits(int64_t bits, Bytes in, MutableBytes out);

// Reverses each word of `width` bytes.
void swap_bytes(int64_t width, MutableBytes words);

}  // namespace tensorctl
