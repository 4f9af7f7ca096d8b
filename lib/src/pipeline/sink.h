// Where bytes go: an output or a spool.
#pragma once

#include <functional>
#include <span>

#include "pipeline/scan.h"

namespace tensorctl {

class Sink {
 public:
  virtual ~Sink() = default;

  virtual void write(Bytes bytes) = 0;
  void write(std::string_view text) { write(bytes_of(text)); }
  // Bytes written or reserved so far.
  virtual int64_t position() const = 0;

  // A hint that this many bytes come next.
  virtual void expect(int64_t /*size*/) {}

  // Whether the two below may be used.
  virtual bool can_seek() const = 0;
  // Leaves room for write_at to fill.
  virtual void reserve(int64_t size) = 0;
  // Within position().
  virtual void write_at(int64_t offset, Bytes bytes) = 0;
};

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
