// An input's bytes as a format reader sees them: the same for a file and for a pipe, as long as
// the reader goes from front to back.
#pragma once

#include "pipeline/payload.h"

namespace tensorctl {

// Bytes that can only be read in order.
class ByteStream {
 public:
  virtual ~ByteStream() = default;
  // Returns 0 only at the end.
  virtual size_t read_some(MutableBytes into) = 0;
};

// Records whose lengths show only as they are read. In a payload, each fills the start of a slot.
struct Slots {
  using Pull = std::function<void(MutableBytes into)>;
  int64_t count = 0;
  int64_t size = 0;
  // Called once for each slot, in order.
  std::function<void(MutableBytes slot, const Pull& pull)> fill;
};

class Source {
 public:
  explicit Source(std::string name) : name_(std::move(name)) {}
  virtual ~Source() = default;

  const std::string& name() const { return name_; }
  int64_t position() const { return position_; }
  // Unknown for a stream.
  virtual std::optional<int64_t> size() const = 0;

  // The next `count` bytes, or all that are left. Valid until the next call.
  virtual std::string_view peek(size_t count) = 0;
  bool at_end() { return peek(1).empty(); }

  // The next `count` bytes, which the caller has checked against a limit. `what` names them if
  // they are not all there: "the header".
  std::string read(int64_t count, std::string_view what);

  // Passes over bytes that must be there.
  void skip(int64_t count);

  // The next `count` bytes as a tensor's payload. Nothing is read yet. On a stream, whatever has
  // to be passed over to reach later bytes is spooled if its payload is still held, else dropped.
  PayloadPtr take(int64_t count, const std::string& tensor);

  // As take(), on a stream only. The payload is read in whole slots, and later positions count
  // each slot in full.
  virtual PayloadPtr take_slots(const Slots& slots, const std::string& tensor);

  // Only where size() is known.
  void seek(int64_t position) { position_ = position; }

  // A source of known size, at position 0, for the bytes from position() on. A stream is spooled
  // to its end.
  virtual std::unique_ptr<Source> seekable_rest() = 0;

  // Where size() is known: an independent source for a range of this one, at position 0. It may
  // be kept, and holds no descriptor open until it is read.
  virtual std::unique_ptr<Source> window(Range range) const = 0;

 private:
  virtual PayloadPtr payload_at(Range range, const std::string& tensor) = 0;

  std::string name_;
  int64_t position_ = 0;
};

// `held` is kept as a result of File::read would be.
std::unique_ptr<Source> file_source(std::string name, std::shared_ptr<const File> file, Range range,
                                    std::shared_ptr<const void> held = nullptr);
std::unique_ptr<Source> stream_source(const std::string& name, std::unique_ptr<ByteStream> stream);

// For an input that has `found` bytes where `what` needs `needed`.
[[noreturn]] void fail_truncated(std::string_view what, int64_t needed, int64_t found);

}  // namespace tensorctl
