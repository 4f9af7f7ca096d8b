#include "pipeline/checksum.h"

#include <libdeflate.h>
#include <zlib.h>

#include <algorithm>
#include <atomic>

#include "core/checked.h"
#include "pipeline/executor.h"
#include "pipeline/ranges.h"

namespace tensorctl {
namespace {

void compare(uint32_t recorded, uint32_t found) {
  if (recorded == found) return;
  fail(ErrorKind::kBadInput,
       "checksum mismatch: the file records CRC-32 {:08x} but the data gives {:08x}; it is "
       "damaged, so copy or write it again",
       recorded, found);
}

class CheckingReader final : public Reader {
 public:
  CheckingReader(std::unique_ptr<Reader> stored, int64_t size, std::optional<uint32_t> known)
      : stored_(std::move(stored)), size_(size), recorded_(known), trailing_(!known) {}

  Fetch request(Range range, Workspace& workspace) override {
    const int64_t trailer = trailing_ && range.end() == size_ ? kCrcBytes : 0;
    Fetch fetch = stored_->request({range.offset, range.size + trailer}, workspace);
    return [this, range, trailer, fetch = std::move(fetch)] {
      const MutableBytes bytes = fetch().first(range.size);
      if (trailer > 0) recorded_ = load<uint32_t>(bytes.data() + range.size);
      found_ ^= crc_share(bytes, range.offset, size_);
      return bytes;
    };
  }

  void finish() override {
    stored_->finish();
    compare(recorded_.value(), found_);
  }

 private:
  std::unique_ptr<Reader> stored_;
  int64_t size_;
  std::optional<uint32_t> recorded_;
  bool trailing_;
  std::atomic<uint32_t> found_ = 0;
};

class CheckedPayload final : public Payload {
 public:
  CheckedPayload(PayloadPtr stored, std::optional<uint32_t> known)
      : Payload(stored->size() - (known ? 0 : kCrcBytes)),
        stored_(std::move(stored)),
        known_(known) {}

  AccessPattern access_pattern() const override { return stored_->access_pattern(); }

  std::unique_ptr<Reader> open(const Context& context) const override {
    return std::make_unique<CheckingReader>(stored_->open(context), size(), known_);
  }

  // A payload that costs no more to read whole is still verified.
  PayloadPtr part(Range range) const override {
    const bool is_small = can_map() ? size() < kSmallestMapped : size() <= kBlockBytes;
    if (is_small && !access_pattern().once)
      return window(std::make_shared<CheckedPayload>(*this), range);
    return stored_->part(range);
  }

  bool can_map() const override { return stored_->can_map(); }
  std::optional<Mapping> map(const Context& context, Verify verify) const override {
    std::optional<Mapping> mapping = stored_->map(context, verify);
    if (!mapping) return {};
    const Bytes bytes = mapping->bytes.first(size());
    if (verify == Verify::kChecksum) {
      constexpr int64_t kPiece = 8 * kBlockBytes;
      std::atomic<uint32_t> found = 0;
      run_indexed(context, ceil_div(size(), kPiece), [&](int64_t index, Workspace&) -> Commit {
        const int64_t offset = index * kPiece;
        found ^=
            crc_share(bytes.subspan(offset, std::min(kPiece, size() - offset)), offset, size());
        return {};
      });
      compare(known_ ? *known_ : load<uint32_t>(bytes.data() + size()), found);
    }
    mapping->bytes = bytes;
    return mapping;
  }

  void describe(std::vector<std::string>& steps) const override {
    stored_->describe(steps);
    steps.emplace_back("verify the checksum");
  }

 private:
  PayloadPtr stored_;
  std::optional<uint32_t> known_;
};

}  // namespace

uint32_t crc_share(Bytes piece, int64_t offset, int64_t total) {
  if (piece.empty()) return 0;
  const uint32_t crc = libdeflate_crc32(0, piece.data(), piece.size());
  const int64_t after = total - offset - std::ssize(piece);
  return after == 0 ? crc : static_cast<uint32_t>(crc32_combine(crc, 0, after));
}

PayloadPtr with_trailing_crc(PayloadPtr stored) {
  return std::make_shared<CheckedPayload>(std::move(stored), std::nullopt);
}

PayloadPtr with_known_crc(PayloadPtr stored, uint32_t crc) {
  return std::make_shared<CheckedPayload>(std::move(stored), crc);
}

}  // namespace tensorctl
