#include "tensor/codec.h"

#include <algorithm>

#include "core/checked.h"
#include "core/strings.h"

namespace tensorctl {

int64_t Codec::chunk_count() const { return ceil_div(nbytes, chunk); }

int64_t Codec::chunk_size(int64_t index) const { return std::min(chunk, nbytes - index * chunk); }

Codec read_codec(Json entry, int64_t nbytes) {
  constexpr int64_t kLargestChunk = 16 << 20;
  if (const std::string_view name = entry.get("codec").string("'codec'");
      name != "zstd" && name != kDeltaCodec) {
    fail(ErrorKind::kUnsupported, "the codec {} is unknown; a newer tensorctl may read it",
         quote(name));
  }
  const int64_t chunk = entry.get("chunk").count("'chunk'");
  const int64_t planes = entry.get("planes").count("'planes'");
  const int64_t rotate = entry.get("rotate").count("'rotate'");
  if (chunk < 1 || chunk > kLargestChunk) {
    fail(ErrorKind::kLimit, "'chunk' is {}, but must be from 1 byte to the limit of 16 MiB", chunk);
  }
  if (planes > 8 || !std::has_single_bit(static_cast<uint64_t>(planes)) || chunk % planes != 0 ||
      nbytes % planes != 0 || rotate >= 8 * planes) {
    fail(ErrorKind::kBadInput,
         "'planes' is {} and 'rotate' {}, but planes must be 1, 2, 4 or 8 and divide 'chunk' and "
         "'nbytes', and rotate must be less than a word's bits; the header is damaged",
         planes, rotate);
  }
  Codec codec{nbytes, chunk, static_cast<int>(planes), static_cast<int>(rotate)};
  if (const auto stored = entry.find("stored")) codec.stored = stored->count("'stored'");
  return codec;
}

void fail_damaged(const std::string& fault) {
  fail(ErrorKind::kBadInput, "the compressed data is damaged: {}; copy or write it again", fault);
}

JsonObject codec_members(const Codec& codec, std::string_view name) {
  JsonObject members;
  members.text("codec", name)
      .number("chunk", codec.chunk)
      .number("planes", codec.planes)
      .number("rotate", codec.rotate);
  if (codec.stored) members.number("stored", *codec.stored);
  return members;
}

}  // namespace tensorctl
