// Looking bytes up in a table of bytes.
#pragma once

#include <array>

#include "core/bytes.h"

namespace tensorctl {

using ByteTable = std::array<uint8_t, 256>;

// No byte of `in` has more than `bits` bits. Four or fewer are much quicker.
void look_up_bytes(const ByteTable& table, int64_t bits, Bytes in, uint8_t* out);

// The sum of what look_up_bytes() would write.
int64_t sum_looked_up(const ByteTable& table, int64_t bits, Bytes in);

}  // namespace tensorctl
