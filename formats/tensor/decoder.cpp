// Chunks are located in the claim step, which needs only their lengths, and decoded in parallel.
// Every buffer's size follows from the header; nothing that a frame claims is ever allocated.
#include <zstd.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "core/checked.h"
#include "kernels/planes.h"
#include "pipeline/checksum.h"
#include "pipeline/ranges.h"
#include "tensor/codec.h"
#include "tensor/stored_chunks.h"

namespace tensorctl {
namespace {

using Lengths = std::array<uint32_t, kMostPlanes>;

int64_t longest_plane(const Codec& codec, int64_t index) {
  return static_cast<int64_t>(ZSTD_compressBound(codec.chunk_size(index) / codec.planes));
}

Lengths lengths_in(Bytes head, const Codec& codec, int64_t index) {
  Lengths lengths{};
  std::memcpy(lengths.data(), head.data(), codec.lengths_size());
  if (const uint32_t longest = *std::max_element(lengths.begin(), lengths.end());
      longest > longest_plane(codec, index)) {
    fail_damaged(fmt::format("chunk {} claims {} bytes for a plane of {}", index, longest,
                             codec.chunk_size(index) / codec.planes));
  }
  return lengths;
}

int64_t total_of(const Lengths& lengths) {
  int64_t total = 0;
  for (const uint32_t length : lengths) total += length;
  return total;
}

void decompress(Bytes frame, MutableBytes plane) {
  thread_local const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> state(ZSTD_createDCtx(),
                                                                              ZSTD_freeDCtx);
  if (!state) throw std::bad_alloc();
  const size_t size =
      ZSTD_decompressDCtx(state.get(), plane.data(), plane.size(), frame.data(), frame.size());
  if (ZSTD_isError(size) != 0) fail_damaged(fmt::format("zstd says '{}'", ZSTD_getErrorName(size)));
  if (size != plane.size()) {
    fail_damaged(fmt::format("a frame gives {} bytes for a plane of {}", size, plane.size()));
  }
}

void decode_chunk(const Codec& codec, const Lengths& lengths, Bytes body, MutableBytes out,
                  Workspace& workspace) {
  const int64_t size = std::ssize(out) / codec.planes;
  const bool as_it_is = codec.planes == 1 && codec.rotate == 0;
  if (as_it_is && lengths[0] != size) return decompress(body.first(lengths[0]), out);
  std::array<const uint8_t*, kMostPlanes> planes{};
  for (int k = 0; k < codec.planes; ++k) {
    planes[k] = body.data();
    if (lengths[k] != size) {
      const MutableBytes plane = workspace.take(size);
      decompress(body.first(lengths[k]), plane);
      planes[k] = plane.data();
    }
    body = body.subspan(lengths[k]);
  }
  join_planes(std::span(planes).first(codec.planes), size, codec.rotate, out.data());
}

int64_t planes_length(Bytes head, const Codec& codec, int64_t index) {
  return total_of(lengths_in(head, codec, index));
}

ChunkFrames compressed_frames(const Codec& codec) {
  const int64_t longest = codec.lengths_size() + codec.planes * longest_plane(codec, 0);
  return {codec.lengths_size(), kCrcBytes, std::max(longest, kCrcBytes + kAlignment),
          planes_length};
}

// Where chunks start in the stored bytes. The format has no table of them, so they are found by
// walking from one chunk's lengths to the next, and some are remembered.
class ChunkOffsets {
 public:
  ChunkOffsets(PayloadPtr stored, const Codec& codec)
      : stored_(std::move(stored)), codec_(codec), spacing_(ceil_div(kBlockBytes, codec.chunk)) {}

  // The stored bytes of the chunks that hold a range of the decoded ones.
  PayloadPtr chunks_for(Range range, const Context& context) {
    const std::lock_guard lock(mutex_);
    const int64_t begin = offset_of(range.offset / codec_.chunk, context);
    return subrange(stored_,
                    {begin, offset_of(ceil_div(range.end(), codec_.chunk), context) - begin});
  }

 private:
  int64_t offset_of(int64_t wanted, const Context& context) {
    const int64_t nearest = std::min(wanted / spacing_, std::ssize(known_) - 1);
    int64_t offset = known_[nearest];
    Workspace workspace;
    for (int64_t index = nearest * spacing_; index < wanted;) {
      // Only now and then, for the workspace is also what keeps the file open.
      if (index % 1024 == 0) workspace.reset();
      require_stored(offset + codec_.lengths_size());
      const PayloadPtr head = subrange(stored_, {offset, codec_.lengths_size()});
      const std::unique_ptr<Reader> reader = head->open(context);
      const Bytes lengths = reader->request({0, head->size()}, workspace)();
      offset += head->size() + planes_length(lengths, codec_, index++);
      require_stored(offset);
      if (index == std::ssize(known_) * spacing_) known_.push_back(offset);
    }
    return offset;
  }

  void require_stored(int64_t end) const {
    if (end > stored_->size() - kCrcBytes) fail_damaged("its chunks run past 'stored'");
  }

  PayloadPtr stored_;
  Codec codec_;
  int64_t spacing_;  // chunks from one known offset to the next
  std::mutex mutex_;
  std::vector<int64_t> known_ = {0};
};

// Gives the decoded bytes from `first` on, and then the stored checksum. `stored` starts with the
// chunk that holds `first`.
class DecodingReader final : public Reader {
 public:
  DecodingReader(PayloadPtr stored, const Codec& codec, int64_t first, const Context& context)
      : chunks_(std::move(stored), codec, compressed_frames(codec), context),
        codec_(codec),
        first_(first) {}

  Fetch request(Range range, Workspace& workspace) override {
    range.offset += first_;
    const MutableBytes out = workspace.take(range.size);
    std::vector<std::function<void()>> steps;
    const int64_t end = std::min(range.end(), codec_.nbytes);
    for (int64_t at = range.offset; at < end;) {
      const int64_t index = at / codec_.chunk;
      const int64_t within = at % codec_.chunk;
      const MutableBytes part =
          out.subspan(at - range.offset, std::min(end - at, codec_.chunk_size(index) - within));
      steps.push_back(std::ssize(part) == codec_.chunk_size(index)
                          ? whole_chunk(index, part, workspace)
                          : part_of_chunk(index, within, part, workspace));
      at += std::ssize(part);
    }
    if (range.end() > codec_.nbytes) {
      std::memcpy(out.last(kCrcBytes).data(), chunks_.trailer(workspace).data(), kCrcBytes);
    }
    return [out, steps = std::move(steps)] {
      for (const auto& step : steps) step();
      return out;
    };
  }

 private:
  // A chunk that several ranges share is decoded once, by whichever needs it first.
  struct SharedChunk {
    Lengths lengths{};
    std::vector<uint8_t> bytes;
    bool decoded = false;
    std::mutex mutex;
  };

  std::pair<Lengths, Fetch> next_chunk(int64_t index, Workspace& workspace) {
    auto [head, body] = chunks_.next_chunk(index, workspace);
    return {lengths_in(head, codec_, index), std::move(body)};
  }

  std::function<void()> whole_chunk(int64_t index, MutableBytes out, Workspace& workspace) {
    return [this, out, &workspace, chunk = next_chunk(index, workspace)] {
      decode_chunk(codec_, chunk.first, chunk.second(), out, workspace);
    };
  }

  std::function<void()> part_of_chunk(int64_t index, int64_t within, MutableBytes out,
                                      Workspace& workspace) {
    if (within == 0 || !shared_) {
      const auto [lengths, fetch] = next_chunk(index, workspace);
      const Bytes body = fetch();
      shared_ = std::make_shared<SharedChunk>();
      shared_->lengths = lengths;
      shared_->bytes.assign(body.begin(), body.end());
    }
    return [this, index, within, out, chunk = shared_] {
      const std::lock_guard lock(chunk->mutex);
      if (!chunk->decoded) {
        std::vector<uint8_t> bytes(codec_.chunk_size(index));
        Workspace planes;
        decode_chunk(codec_, chunk->lengths, chunk->bytes, bytes, planes);
        chunk->bytes = std::move(bytes);
        chunk->decoded = true;
      }
      std::memcpy(out.data(), &chunk->bytes[within], out.size());
    };
  }

  ChunkReader chunks_;
  const Codec& codec_;
  int64_t first_;
  std::shared_ptr<SharedChunk> shared_;
};

// Another writer's chunks may be tiny or huge, and a block should be neither.
AccessPattern pattern_of(const Codec& codec) {
  constexpr int64_t kMostChunksInBlock = 1024;
  const int64_t chunks = std::clamp<int64_t>(kBlockBytes / codec.chunk, 1, kMostChunksInBlock);
  return {.block = std::min(chunks * codec.chunk, 4 * kBlockBytes),
          .grain = std::max(codec.chunk, kBlockBytes)};
}

std::string decoding_step(const Codec& codec) {
  return fmt::format("decompress chunks of {} bytes in {} planes", codec.chunk, codec.planes);
}

// A range of the decoded bytes, for which only the chunks that hold it are read.
class DecodedPart final : public Payload {
 public:
  DecodedPart(std::shared_ptr<ChunkOffsets> offsets, const Codec& codec, Range range)
      : Payload(range.size), offsets_(std::move(offsets)), codec_(codec), range_(range) {}

  AccessPattern access_pattern() const override { return pattern_of(codec_); }

  std::unique_ptr<Reader> open(const Context& context) const override {
    return std::make_unique<DecodingReader>(offsets_->chunks_for(range_, context), codec_,
                                            range_.offset, context);
  }

  PayloadPtr part(Range range) const override {
    return std::make_shared<DecodedPart>(offsets_, codec_,
                                         Range{range_.offset + range.offset, range.size});
  }

  void describe(std::vector<std::string>& steps) const override {
    offsets_->chunks_for(range_, {})->describe(steps);
    steps.push_back(fmt::format("{}, and keep {} bytes", decoding_step(codec_), size()));
  }

 private:
  std::shared_ptr<ChunkOffsets> offsets_;
  Codec codec_;
  Range range_;
};

// `stored` is the chunks and the checksum; in slots, unless the codec knows their size.
class DecodedPayload final : public Payload {
 public:
  DecodedPayload(PayloadPtr stored, const Codec& codec)
      : Payload(checked_add(codec.nbytes, kCrcBytes)), stored_(std::move(stored)), codec_(codec) {}

  AccessPattern access_pattern() const override {
    AccessPattern pattern = pattern_of(codec_);
    pattern.once = stored_->access_pattern().once;
    return pattern;
  }

  std::unique_ptr<Reader> open(const Context& context) const override {
    return std::make_unique<DecodingReader>(stored_, codec_, 0, context);
  }

  PayloadPtr part(Range range) const override {
    if (!codec_.stored || range.end() > codec_.nbytes || access_pattern().once) return nullptr;
    return std::make_shared<DecodedPart>(std::make_shared<ChunkOffsets>(stored_, codec_), codec_,
                                         range);
  }

  void describe(std::vector<std::string>& steps) const override {
    stored_->describe(steps);
    steps.push_back(decoding_step(codec_));
  }

 private:
  PayloadPtr stored_;
  Codec codec_;
};

}  // namespace

void decode_next_chunk(const Codec& codec, Bytes& bytes, MutableBytes out, Workspace& workspace) {
  if (std::ssize(bytes) < codec.lengths_size()) fail_damaged("a chunk ends early");
  Lengths lengths{};
  std::memcpy(lengths.data(), bytes.data(), codec.lengths_size());
  bytes = bytes.subspan(codec.lengths_size());
  if (total_of(lengths) > std::ssize(bytes)) fail_damaged("a chunk ends early");
  decode_chunk(codec, lengths, bytes, out, workspace);
  bytes = bytes.subspan(total_of(lengths));
}

void take_compressed(Tensor& tensor, Codec codec, Source& source) {
  PayloadPtr stored = take_chunks(codec, compressed_frames(codec), source, tensor.name);
  tensor.payload = with_trailing_crc(std::make_shared<DecodedPayload>(std::move(stored), codec));
  Origin& origin = tensor.own_origin();
  origin.codec = "zstd";
  origin.stored_bytes = codec.stored;
}

}  // namespace tensorctl
