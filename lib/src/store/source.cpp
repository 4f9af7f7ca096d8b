#include "store/source.h"

#include <algorithm>
#include <stdexcept>

#include "core/checked.h"
#include "core/strings.h"

namespace tensorctl {
namespace {

constexpr int64_t kReadAhead = 4096;

class FileSource final : public Source {
 public:
  FileSource(std::string name, std::shared_ptr<const File> file, Range range,
             std::shared_ptr<const void> held)
      : Source(std::move(name)), file_(std::move(file)), range_(range), held_(std::move(held)) {}

  std::optional<int64_t> size() const override { return range_.size; }

  std::string_view peek(size_t count) override {
    const int64_t left = std::max<int64_t>(0, range_.size - position());
    const auto wanted = static_cast<int64_t>(std::min<size_t>(count, left));
    if (wanted == 0) return {};
    if (position() < buffered_at_ || position() + wanted > buffered_at_ + std::ssize(buffer_)) {
      // Readers that walk a large header in small steps get ever larger reads.
      const int64_t used = position() - buffered_at_;
      const bool walking = used >= 0 && used <= std::ssize(buffer_);
      const int64_t ahead = walking ? std::min(2 * std::ssize(buffer_), kBlockBytes) : 0;
      buffer_.erase(0, walking ? used : buffer_.size());
      buffered_at_ = position();
      std::string more(std::min(left, std::max({wanted, kReadAhead, ahead})) - buffer_.size(),
                       '\0');
      held_ = file_->read(range_.offset + position() + std::ssize(buffer_), mutable_bytes_of(more));
      if (buffer_.empty()) {
        buffer_ = std::move(more);  // an index of 100 MB comes in one read
      } else {
        buffer_ += more;
      }
    }
    return std::string_view(buffer_).substr(position() - buffered_at_, wanted);
  }

  std::unique_ptr<Source> seekable_rest() override {
    return window({position(), range_.size - position()});
  }

  std::unique_ptr<Source> window(Range range) const override {
    if (checked_add(range.offset, range.size) > range_.size) {
      fail_truncated("the data", range.end(), range_.size);
    }
    return file_source(name(), file_, {range_.offset + range.offset, range.size});
  }

 private:
  PayloadPtr payload_at(Range range, const std::string&) override {
    return file_payload(file_, {range_.offset + range.offset, range.size});
  }

  std::shared_ptr<const File> file_;
  Range range_;
  std::shared_ptr<const void> held_;
  std::string buffer_;
  int64_t buffered_at_ = 0;
};

}  // namespace

void fail_truncated(std::string_view what, int64_t needed, int64_t found) {
  fail(ErrorKind::kBadInput,
       "truncated: {} ends at byte {} but the input has {} ({} missing); copy or download it "
       "again, or check the command that made it",
       what, needed, found, counted(needed - found, "byte"));
}

std::string Source::read(int64_t count, std::string_view what) {
  const int64_t end = checked_add(position_, count);
  if (size() && end > *size()) fail_truncated(what, end, *size());
  // In pieces, so that a stream's memory follows what arrives and not what a header claims.
  std::string bytes;
  while (position_ < end) {
    const std::string_view piece = peek(std::min(end - position_, kBlockBytes));
    if (piece.empty()) fail_truncated(what, end, position_);
    bytes += piece;
    position_ += std::ssize(piece);
  }
  return bytes;
}

void Source::skip(int64_t count) {
  position_ = checked_add(position_, count);
  if (size() && position_ > *size()) fail_truncated("the data", position_, *size());
}

PayloadPtr Source::take(int64_t count, const std::string& tensor) {
  const Range range{position_, count};
  with_error_context(name_, tensor, [&] { skip(count); });
  return payload_at(range, tensor);
}

PayloadPtr Source::take_slots(const Slots&, const std::string&) {
  throw std::logic_error("a file's records are measured, not slotted");
}

std::unique_ptr<Source> file_source(std::string name, std::shared_ptr<const File> file, Range range,
                                    std::shared_ptr<const void> held) {
  return std::make_unique<FileSource>(std::move(name), std::move(file), range, std::move(held));
}

}  // namespace tensorctl
