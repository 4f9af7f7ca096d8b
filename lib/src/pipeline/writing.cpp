#include "pipeline/writing.h"

#include <algorithm>

#include "core/tensor.h"
#include "pipeline/checksum.h"

namespace tensorctl {
namespace {

std::vector<Bytes> encoded(Bytes bytes, const Encoder& encoder, Workspace& workspace) {
  if (!encoder.encode) return {bytes};
  std::vector<Bytes> pieces;
  while (!bytes.empty()) {
    const Bytes chunk = bytes.first(std::min<size_t>(bytes.size(), encoder.chunk));
    pieces.push_back(encoder.encode(chunk, workspace));
    bytes = bytes.subspan(chunk.size());
  }
  return pieces;
}

// Blocks are written in the commit step even where the sink can seek: the kernel serialises
// writes to one file anyway, and appending leaves no holes for it to track.
Job copy_job(PayloadPtr payload, Sink& sink, const Framing& framing, size_t index) {
  struct State {
    int64_t base = 0;
    uint32_t crc = 0;
  };
  const auto state = std::make_shared<State>();
  const int64_t size = payload->size();
  const Encoder encoder = framing.encoder ? framing.encoder(index) : Encoder{};
  const bool compressed = encoder.encode != nullptr;
  const bool tiled = !compressed && sink.can_seek() && payload->access_pattern().tiles > 0;
  Job job{.payload = std::move(payload),
          .unit = std::max<int64_t>(1, encoder.chunk),
          .accepts_tiles = tiled};
  job.begin = [=, &sink, &framing] {
    if (framing.before) framing.before(index);
    state->base = sink.position();
    if (tiled) {
      sink.reserve(size);
    } else if (!compressed) {
      sink.expect(size);
    }
  };
  job.process = [=, &sink, &framing](const Block& block, Workspace& workspace) -> Commit {
    uint32_t crc = 0;
    for (size_t i = 0; framing.wants_crc && i < block.starts.size(); ++i) {
      crc ^= crc_share(block.run(i), block.starts[i], size);
    }
    std::vector<Bytes> pieces;
    if (!tiled) pieces = encoded(block.bytes, encoder, workspace);
    return [state, crc, tiled, pieces = std::move(pieces), &sink, &block] {
      state->crc ^= crc;
      for (const Bytes piece : pieces) sink.write(piece);
      for (size_t i = 0; tiled && i < block.starts.size(); ++i) {
        sink.write_at(state->base + block.starts[i], block.run(i));
      }
    };
  };
  if (framing.after) job.end = [=, &framing] { framing.after(index, state->crc); };
  return job;
}

}  // namespace

void write_payloads(const Context& context, std::span<const Tensor> tensors, Sink& sink,
                    const Framing& framing) {
  scan(context, tensors,
       [&](size_t index) { return copy_job(payload_of(tensors[index]), sink, framing, index); });
}

void write_payload(const Context& context, PayloadPtr payload, Sink& sink) {
  const Framing bare;
  scan(context, copy_job(std::move(payload), sink, bare, 0));
}

}  // namespace tensorctl
