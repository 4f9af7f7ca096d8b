#include "tensor/stored_chunks.h"

#include <fmt/core.h>

#include "core/checked.h"

namespace tensorctl {
namespace {

Slots slots_for(const Codec& codec, const ChunkFrames& frames) {
  struct Progress {
    int64_t index = 0;
    int64_t bytes = 0;
  };
  const auto fill = [codec, frames, at = std::make_shared<Progress>()](MutableBytes slot,
                                                                       const Slots::Pull& pull) {
    if (at->index == codec.chunk_count()) {
      return pull(
          slot.first(frames.trailer_bytes + padding_after(at->bytes + frames.trailer_bytes)));
    }
    pull(slot.first(frames.head_bytes));
    const int64_t body = frames.body_bytes(slot, codec, at->index++);
    pull(slot.subspan(frames.head_bytes, body));
    at->bytes += frames.head_bytes + body;
  };
  return {codec.chunk_count() + 1, frames.slot_bytes, fill};
}

int64_t measure_chunks(const Codec& codec, const ChunkFrames& frames, Source& source) {
  const int64_t start = source.position();
  for (int64_t index = 0; index < codec.chunk_count(); ++index) {
    const std::string head = source.read(frames.head_bytes, "a chunk");
    source.skip(frames.body_bytes(bytes_of(head), codec, index));
  }
  const int64_t size = source.position() - start;
  source.seek(start);
  return size;
}

}  // namespace

PayloadPtr take_chunks(Codec& codec, const ChunkFrames& frames, Source& source,
                       const std::string& tensor) {
  if (!codec.stored && source.size()) codec.stored = measure_chunks(codec, frames, source);
  if (!codec.stored) return source.take_slots(slots_for(codec, frames), tensor);
  if (*codec.stored / (frames.head_bytes + 1) < codec.chunk_count())
    fail_damaged(fmt::format("{} bytes cannot hold {} chunks", *codec.stored, codec.chunk_count()));
  PayloadPtr stored = source.take(checked_add(*codec.stored, frames.trailer_bytes), tensor);
  source.skip(padding_after(stored->size()));
  return stored;
}

ChunkReader::ChunkReader(PayloadPtr stored, const Codec& codec, const ChunkFrames& frames,
                         const Context& context)
    : stored_(std::move(stored)), reader_(stored_->open(context)), codec_(codec), frames_(frames) {}

std::pair<Bytes, Fetch> ChunkReader::next_chunk(int64_t index, Workspace& workspace) {
  const MutableBytes head =
      next(codec_.stored ? frames_.head_bytes : frames_.slot_bytes, workspace)();
  const int64_t size = frames_.body_bytes(head, codec_, index);
  if (codec_.stored) return {head, next(size, workspace)};
  return {head, [body = head.subspan(frames_.head_bytes, size)] { return body; }};
}

Bytes ChunkReader::trailer(Workspace& workspace) {
  if (codec_.stored && position_ != *codec_.stored)
    fail_damaged("its chunks do not end at 'stored'");
  return next(codec_.stored ? frames_.trailer_bytes : frames_.slot_bytes, workspace)().first(
      frames_.trailer_bytes);
}

Fetch ChunkReader::next(int64_t size, Workspace& workspace) {
  if (size > stored_->size() - position_) fail_damaged("its chunks run past 'stored'");
  return reader_->request({std::exchange(position_, position_ + size), size}, workspace);
}

}  // namespace tensorctl
