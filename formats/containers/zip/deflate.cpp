#include "containers/zip/deflate.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <new>
#include <stdexcept>

#include "core/fail.h"

namespace tensorctl {
namespace {

constexpr int kRawStream = -MAX_WBITS;

[[noreturn]] void fail_inflating(std::string_view fault) {
  fail(ErrorKind::kBadInput, "the deflated data is damaged ({}); copy or download it again", fault);
}

class InflatingStream final : public ByteStream {
 public:
  explicit InflatingStream(std::unique_ptr<Source> deflated) : deflated_(std::move(deflated)) {
    if (inflateInit2(&state_, kRawStream) != Z_OK) throw std::bad_alloc();
  }
  InflatingStream(const InflatingStream&) = delete;
  InflatingStream& operator=(const InflatingStream&) = delete;
  ~InflatingStream() override { inflateEnd(&state_); }

  size_t read_some(MutableBytes into) override {
    const auto room = static_cast<uInt>(std::min<size_t>(into.size(), kBlockBytes));
    state_.next_out = into.data();
    state_.avail_out = room;
    while (!ended_ && state_.avail_out == room) {
      const Bytes input = bytes_of(deflated_->peek(std::max<size_t>(room / 4, 4096)));
      state_.next_in = input.data();
      state_.avail_in = static_cast<uInt>(input.size());
      const int result = inflate(&state_, Z_NO_FLUSH);
      deflated_->skip(std::ssize(input) - state_.avail_in);
      ended_ = result == Z_STREAM_END;
      if (!ended_ && result != Z_OK) {
        fail_inflating(state_.msg != nullptr ? state_.msg : "it ends early");
      }
    }
    return room - state_.avail_out;
  }

 private:
  std::unique_ptr<Source> deflated_;
  z_stream state_{};
  bool ended_ = false;
};

class InflatingReader final : public Reader {
 public:
  InflatingReader(std::unique_ptr<Source> deflated, int64_t size)
      : stream_(inflating_stream(std::move(deflated))), size_(size) {}

  Fetch request(Range range, Workspace& workspace) override {
    const MutableBytes bytes = workspace.take(range.size);
    for (MutableBytes rest = bytes; !rest.empty();) {
      const size_t count = stream_->read_some(rest);
      if (count == 0) fail_inflating("it is shorter than the directory says");
      rest = rest.subspan(count);
    }
    if (range.end() == size_) {
      if (stream_->read_some(workspace.take(1)) > 0) {
        fail_inflating("it is longer than the directory says");
      }
      stream_.reset();  // its file need not stay open until the block is written
    }
    return [bytes] { return bytes; };
  }

 private:
  std::unique_ptr<ByteStream> stream_;
  int64_t size_;
};

class InflatedPayload final : public Payload {
 public:
  InflatedPayload(std::shared_ptr<const Source> archive, Range deflated, int64_t size)
      : Payload(size), archive_(std::move(archive)), deflated_(deflated) {}

  std::unique_ptr<Reader> open(const Context&) const override {
    return std::make_unique<InflatingReader>(archive_->window(deflated_), size());
  }

  void describe(std::vector<std::string>& steps) const override {
    steps.push_back(fmt::format("inflate {} bytes of {} at offset {}", deflated_.size,
                                archive_->name(), deflated_.offset));
  }

 private:
  std::shared_ptr<const Source> archive_;
  Range deflated_;
};

}  // namespace

std::unique_ptr<ByteStream> inflating_stream(std::unique_ptr<Source> deflated) {
  return std::make_unique<InflatingStream>(std::move(deflated));
}

PayloadPtr inflated_payload(std::shared_ptr<const Source> archive, Range deflated, int64_t size) {
  return std::make_shared<InflatedPayload>(std::move(archive), deflated, size);
}

Bytes deflate_piece(Bytes piece, int level, Workspace& workspace) {
  constexpr int64_t kFlushBytes = 16;
  constexpr int kDefaultMemory = 8;
  const MutableBytes out =
      workspace.take(static_cast<int64_t>(compressBound(piece.size())) + kFlushBytes);
  z_stream state{};
  if (deflateInit2(&state, level, Z_DEFLATED, kRawStream, kDefaultMemory, Z_DEFAULT_STRATEGY) !=
      Z_OK) {
    throw std::bad_alloc();
  }
  state.next_in = piece.data();
  state.avail_in = static_cast<uInt>(piece.size());
  state.next_out = out.data();
  state.avail_out = static_cast<uInt>(out.size());
  deflate(&state, Z_SYNC_FLUSH);  // ends on a byte boundary, without ending the stream
  deflateEnd(&state);
  if (state.avail_out == 0) throw std::logic_error("deflate overran its bound");
  return out.first(out.size() - state.avail_out);
}

}  // namespace tensorctl
