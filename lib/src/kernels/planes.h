// Byte planes: little-endian words of 1, 2, 4 or 8 bytes are rotated left, and plane k is then byte
// k of every word. A float's exponent, which compresses, is so parted from its mantissa.
#pragma once

#include "core/bytes.h"

namespace tensorctl {

// There are as many planes as a word has bytes, and each has `count` bytes.
void split_planes(const uint8_t* words, int64_t count, int rotate,
                  std::span<uint8_t* const> planes);
void join_planes(std::span<const uint8_t* const> planes, int64_t count, int rotate, uint8_t* words);

}  // namespace tensorctl
