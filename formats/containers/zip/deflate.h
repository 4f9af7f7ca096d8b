// Raw deflate streams, as zip members hold them.
#pragma once

#include "store/source.h"

namespace tensorctl {

std::unique_ptr<ByteStream> inflating_stream(std::unique_ptr<Source> deflated);

// The `size` bytes that a range of `archive` inflates to.
PayloadPtr inflated_payload(std::shared_ptr<const Source> archive, Range deflated, int64_t size);

// Pieces are compressed apart, and so in parallel. Joined, and followed by kDeflateEnd, they are
// one stream.
Bytes deflate_piece(Bytes piece, int level, Workspace& workspace);

// An empty final block.
inline constexpr std::string_view kDeflateEnd("\3\0", 2);

}  // namespace tensorctl
