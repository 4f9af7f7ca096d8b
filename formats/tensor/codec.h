// Compressed .tensor payloads: chunks, split into byte planes, each stored or one zstd frame.
#pragma once

#include "core/json.h"
#include "pipeline/writing.h"
#include "store/source.h"
#include "tensorctl/json.h"

namespace tensorctl {

inline constexpr std::string_view kDeltaCodec = "delta";

// Every payload, with its checksum, is padded to this.
inline constexpr int64_t kAlignment = 64;
constexpr int64_t padding_after(int64_t size) {
  return (kAlignment - size % kAlignment) % kAlignment;
}

inline constexpr size_t kMostPlanes = 8;

struct Codec {
  int64_t nbytes = 0;
  int64_t chunk = 0;
  int planes = 1;
  int rotate = 0;
  std::optional<int64_t> stored;

  int64_t chunk_count() const;
  // Uncompressed.
  int64_t chunk_size(int64_t index) const;
  // Of the lengths that start a chunk.
  int64_t lengths_size() const { return 4 * int64_t{planes}; }
};

// In codec.cpp: the header's keys.
Codec read_codec(Json entry, int64_t nbytes);
JsonObject codec_members(const Codec& codec, std::string_view name = "zstd");

// In decoder.cpp. Gives `tensor` its payload, and moves `source` past the padding.
void take_compressed(Tensor& tensor, Codec codec, Source& source);

// Decodes the chunk at the start of `bytes`, and removes it from them.
void decode_next_chunk(const Codec& codec, Bytes& bytes, MutableBytes out, Workspace& workspace);

[[noreturn]] void fail_damaged(const std::string& fault);

// In encoder.cpp. Tries the start of each tensor both ways, where a pipe allows; that may replace
// the first one's payload with an equal one.
std::vector<Codec> choose_codecs(std::vector<Tensor>& tensors, const Context& context);
// Each thread keeps zstd's tables, which grow with the level to about 35 MiB.
constexpr int most_compressing_threads(int level) { return level <= 3 ? 32 : level <= 8 ? 10 : 4; }

Bytes encode_chunk(const Codec& codec, int level, Bytes chunk, Workspace& workspace);
Encoder chunk_encoder(const Codec& codec, int level);

}  // namespace tensorctl
