// CRC-32 as zlib defines it, and payloads that verify themselves.
#pragma once

#include "pipeline/payload.h"

namespace tensorctl {

inline constexpr int64_t kCrcBytes = 4;

// What the piece at `offset` contributes to the CRC of `total` bytes. The XOR of the shares of
// all the pieces is that CRC, so each is hashed while it is in cache, in any order.
uint32_t crc_share(Bytes piece, int64_t offset, int64_t total);

// The bytes of `stored` without its last four, which are their CRC.
PayloadPtr with_trailing_crc(PayloadPtr stored);

// The bytes of `stored`, whose CRC is recorded elsewhere.
PayloadPtr with_known_crc(PayloadPtr stored, uint32_t crc);

}  // namespace tensorctl
