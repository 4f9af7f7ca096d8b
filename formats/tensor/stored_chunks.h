// How compressed payloads and deltas both lie in a file: chunks, each with a head that gives its
// length, and then a trailer and padding.
#pragma once

#include <utility>

#include "tensor/codec.h"

namespace tensorctl {

struct ChunkFrames {
  int64_t head_bytes = 0;
  int64_t trailer_bytes = 0;
  // On a pipe whose header does not say where a payload ends, each chunk has a slot of this size,
  // and the trailer has one more.
  int64_t slot_bytes = 0;
  // How many bytes follow the head. Throws if chunk `index` cannot have that many.
  int64_t (*body_bytes)(Bytes head, const Codec& codec, int64_t index) = nullptr;
};

// The chunks and the trailer; in slots, unless `codec` has their size or can be given it here.
// Moves `source` past the padding.
PayloadPtr take_chunks(Codec& codec, const ChunkFrames& frames, Source& source,
                       const std::string& tensor);

// Goes through such a payload in order, in the claim step.
class ChunkReader {
 public:
  // `stored` starts with a chunk. `codec` outlives the reader.
  ChunkReader(PayloadPtr stored, const Codec& codec, const ChunkFrames& frames,
              const Context& context);

  // Its head and its body.
  std::pair<Bytes, Fetch> next_chunk(int64_t index, Workspace& workspace);
  Bytes trailer(Workspace& workspace);

 private:
  Fetch next(int64_t size, Workspace& workspace);

  PayloadPtr stored_;
  std::unique_ptr<Reader> reader_;
  const Codec& codec_;
  ChunkFrames frames_;
  int64_t position_ = 0;
};

}  // namespace tensorctl
