// Sources over pipes. A format reader hands out payloads ahead of the real reading position;
// the bytes are read when a payload is, and spooled only if payloads are read out of order.
// Everything here runs in the executor's claim step or outside a run, so nothing is locked.
#include <algorithm>
#include <deque>
#include <stdexcept>

#include "core/checked.h"
#include "pipeline/spool.h"
#include "store/source.h"

namespace tensorctl {
namespace {

// Buffers start at this and double, so that a short stream does not pay for clearing large ones.
constexpr size_t kFirstPull = 4 << 10;

// A range that has been handed out as a payload.
struct Promise {
  Range range;
  Slots slots;           // has `fill` only if the range is made of slots
  bool started = false;  // a reader has taken bytes straight from the stream
  PayloadPtr saved;      // set once it had to be spooled
};

class Stream {
 public:
  Stream(std::string name, std::unique_ptr<ByteStream> bytes)
      : name_(std::move(name)), bytes_(std::move(bytes)) {}

  const std::string& name() const { return name_; }
  int64_t consumed() const { return consumed_; }

  void expect(const std::shared_ptr<Promise>& promise, const std::string& tensor) {
    ahead_.push_back({promise, promise->range, promise->slots, tensor});
  }

  void advance_to(int64_t target) {
    for (; !ahead_.empty() && ahead_.front().range.end() <= target; ahead_.pop_front()) {
      const Entry& entry = ahead_.front();
      const auto promise = entry.promise.lock();
      with_error_context(name_, entry.tensor, [&] {
        const bool wanted = promise && !promise->started;
        pass(entry.range.offset, nullptr);
        pass(entry.range.end(), wanted ? &spool_ : nullptr, entry.slots);
        if (wanted) promise->saved = spool_.finish();
      });
      last_tensor_ = entry.tensor;
    }
    with_error_context(name_, last_tensor_, [&] { pass(target, nullptr); });
  }

  std::string_view peek(size_t count) {
    if (buffer_.size() - used_ < count) buffer_.erase(0, std::exchange(used_, 0));
    while (bytes_ && buffer_.size() - used_ < count) {
      const size_t before = buffer_.size();
      buffer_.resize(before + std::clamp<size_t>(consumed_ + before, kFirstPull, kReadAhead));
      buffer_.resize(before + pull(mutable_bytes_of(buffer_).subspan(before)));
      if (buffer_.size() > before) continue;
      buffer_.shrink_to_fit();
      break;
    }
    return std::string_view(buffer_).substr(used_, count);
  }

  // `needed` is where the data that this is part of should end.
  void read(MutableBytes into, int64_t needed, const Slots& slots = {}) {
    if (slots.fill) return read_slots(into, slots);
    while (!into.empty()) {
      const size_t count = read_some(into);
      if (count == 0) fail_truncated("the data", needed - unfilled_, consumed_ - unfilled_);
      into = into.subspan(count);
    }
  }

  size_t read_some(MutableBytes into) {
    size_t count = std::min(into.size(), buffer_.size() - used_);
    std::memcpy(into.data(), buffer_.data() + used_, count);
    used_ += count;
    if (count == 0) count = pull(into);
    consumed_ += static_cast<int64_t>(count);
    return count;
  }

 private:
  static constexpr size_t kReadAhead = 64 << 10;

  struct Entry {
    std::weak_ptr<Promise> promise;
    Range range;
    Slots slots;
    std::string tensor;
  };

  void read_slots(MutableBytes into, const Slots& slots) {
    for (; !into.empty(); into = into.subspan(slots.size)) {
      const int64_t end = consumed_ + slots.size;
      slots.fill(into.first(slots.size),
                 [&](MutableBytes part) { read(part, consumed_ + std::ssize(part)); });
      unfilled_ += end - std::exchange(consumed_, end);
    }
  }

  // Payloads keep the stream alive long after its end, and should not keep its descriptor too.
  size_t pull(MutableBytes into) {
    const size_t count = bytes_ ? bytes_->read_some(into) : 0;
    if (count == 0) bytes_.reset();
    return count;
  }

  void pass(int64_t target, Sink* keep, const Slots& slots = {}) {
    if (keep == nullptr && !slots.fill) {
      // Headers end here, having been peeked at, and need no scratch memory.
      const auto peeked = std::clamp<int64_t>(target - consumed_, 0, buffer_.size() - used_);
      used_ += peeked;
      consumed_ += peeked;
    }
    Workspace scratch;
    while (consumed_ < target) {
      scratch.reset();
      const MutableBytes piece =
          scratch.take(std::min(target - consumed_, slots.fill ? slots.size : kBlockBytes));
      read(piece, target, slots);
      if (keep != nullptr) keep->write(piece);
    }
  }

  std::string name_;
  std::unique_ptr<ByteStream> bytes_;
  std::string buffer_;  // read ahead by peek(); the first `used_` bytes are consumed
  size_t used_ = 0;
  int64_t consumed_ = 0;
  int64_t unfilled_ = 0;  // how much of that is the empty ends of slots
  std::deque<Entry> ahead_;
  std::optional<std::string> last_tensor_;
  Spool spool_;
};

class StreamReader final : public Reader {
 public:
  StreamReader(Stream& stream, Promise& promise, const Context& context)
      : stream_(stream), promise_(promise), context_(context) {
    // Now, so that an earlier payload that is read side by side with this one is spooled whole.
    if (!promise.saved) stream.advance_to(promise.range.offset);
  }

  Fetch request(Range range, Workspace& workspace) override {
    if (promise_.saved) {
      if (!saved_) saved_ = promise_.saved->open(context_);
      return saved_->request(range, workspace);
    }
    if (range.size > 0 && stream_.consumed() != promise_.range.offset + range.offset) {
      fail(ErrorKind::kUnsupported, "a pipe cannot be read twice; save the input to a file first");
    }
    promise_.started = true;
    const MutableBytes bytes = workspace.take(range.size);
    with_error_context(stream_.name(), {},
                       [&] { stream_.read(bytes, promise_.range.end(), promise_.slots); });
    return [bytes] { return bytes; };
  }

 private:
  Stream& stream_;
  Promise& promise_;
  const Context& context_;
  std::unique_ptr<Reader> saved_;
};

class StreamPayload final : public Payload {
 public:
  StreamPayload(std::shared_ptr<Stream> stream, std::shared_ptr<Promise> promise)
      : Payload(promise->range.size), stream_(std::move(stream)), promise_(std::move(promise)) {}

  AccessPattern access_pattern() const override { return {.once = !promise_->saved}; }

  std::unique_ptr<Reader> open(const Context& context) const override {
    return std::make_unique<StreamReader>(*stream_, *promise_, context);
  }

  PayloadPtr part(Range range) const override {
    return promise_->saved ? promise_->saved->part(range) : nullptr;
  }

  bool can_map() const override { return promise_->saved != nullptr; }
  std::optional<Mapping> map(const Context& context, Verify verify) const override {
    return promise_->saved ? promise_->saved->map(context, verify) : std::nullopt;
  }

  void describe(std::vector<std::string>& steps) const override {
    steps.push_back(fmt::format("read {} bytes from the stream {}", size(), stream_->name()));
  }

 private:
  std::shared_ptr<Stream> stream_;
  std::shared_ptr<Promise> promise_;
};

class StreamSource final : public Source {
 public:
  StreamSource(const std::string& name, std::unique_ptr<ByteStream> bytes)
      : Source(name), stream_(std::make_shared<Stream>(name, std::move(bytes))) {}

  std::optional<int64_t> size() const override { return {}; }

  std::string_view peek(size_t count) override {
    stream_->advance_to(position());
    return stream_->peek(count);
  }

  std::unique_ptr<Source> seekable_rest() override {
    stream_->advance_to(position());
    Spool spool;
    std::vector<uint8_t> piece(kFirstPull);
    while (const size_t count = stream_->read_some(piece)) {
      spool.write(Bytes(piece).first(count));
      if (count == piece.size()) piece.resize(std::min<size_t>(2 * count, kBlockBytes));
    }
    const int64_t size = spool.position();
    skip(size);
    return file_source(name(), spool.finish_as_file(), {0, size});
  }

  PayloadPtr take_slots(const Slots& slots, const std::string& tensor) override {
    const Range range{position(), checked_mul(slots.count, slots.size)};
    skip(range.size);
    return promised({range, slots}, tensor);
  }

  std::unique_ptr<Source> window(Range) const override {
    throw std::logic_error("a stream has no windows");
  }

 private:
  PayloadPtr payload_at(Range range, const std::string& tensor) override {
    return promised({range}, tensor);
  }

  PayloadPtr promised(Promise terms, const std::string& tensor) {
    auto promise = std::make_shared<Promise>(std::move(terms));
    stream_->expect(promise, tensor);
    return std::make_shared<StreamPayload>(stream_, std::move(promise));
  }

  std::shared_ptr<Stream> stream_;
};

}  // namespace

std::unique_ptr<Source> stream_source(const std::string& name, std::unique_ptr<ByteStream> stream) {
  return std::make_unique<StreamSource>(name, std::move(stream));
}

}  // namespace tensorctl
