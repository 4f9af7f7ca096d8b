// Copying payloads into a sink.
#pragma once

#include <functional>
#include <span>

#include "core/sink.h"
#include "pipeline/scan.h"

namespace tensorctl {

// Compresses a payload in chunks of one size, but for the last.
struct Encoder {
  int64_t chunk = 0;
  std::function<Bytes(Bytes chunk, Workspace& workspace)> encode;  // runs in parallel
};

// What a format does to each payload. The functions run in order, and may be empty.
struct Framing {
  std::function<Encoder(size_t index)> encoder;
  std::function<void(size_t index)> before;
  std::function<void(size_t index, uint32_t crc)> after;
  bool wants_crc = false;  // of the bytes before any encoding; otherwise `crc` is 0
};

// Writes each tensor's payload in turn, all in one run of the executor.
void write_payloads(const Context& context, std::span<const Tensor> tensors, Sink& sink,
                    const Framing& framing = {});

void write_payload(const Context& context, PayloadPtr payload, Sink& sink);

}  // namespace tensorctl
