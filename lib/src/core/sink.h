// Where bytes go: an output or a spool.
#pragma once

#include "core/bytes.h"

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

}  // namespace tensorctl
