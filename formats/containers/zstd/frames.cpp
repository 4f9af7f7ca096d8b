#include "containers/zstd/frames.h"

#include <zstd.h>
#include <zstd_errors.h>

#include <new>

#include "core/fail.h"
#include "core/strings.h"

namespace tensorctl {
namespace {

class DecompressingStream final : public ByteStream {
 public:
  explicit DecompressingStream(std::unique_ptr<Source> frames) : frames_(std::move(frames)) {
    if (!state_) throw std::bad_alloc();
  }

  size_t read_some(MutableBytes into) override {
    ZSTD_outBuffer out{into.data(), into.size(), 0};
    while (out.pos == 0) {
      const std::string_view input = frames_->peek(wanted_ == 0 ? kFrameStart : wanted_);
      if (input.empty() && wanted_ == 0) break;
      ZSTD_inBuffer in{input.data(), input.size(), 0};
      const size_t result = ZSTD_decompressStream(state_.get(), &out, &in);
      if (ZSTD_isError(result) != 0) refuse(result);
      frames_->skip(static_cast<int64_t>(in.pos));
      wanted_ = std::min<size_t>(result, kBlockBytes);
      if (input.empty() && out.pos == 0 && wanted_ > 0) {
        fail(ErrorKind::kBadInput,
             "truncated: the input ends at byte {}, within a zstd frame; copy or download it again",
             frames_->position());
      }
    }
    return out.pos;
  }

 private:
  static constexpr size_t kFrameStart = 6;

  [[noreturn]] static void refuse(size_t result) {
    // The library's default limit, 128 MiB, is what keeps the memory bounded.
    if (ZSTD_getErrorCode(result) == ZSTD_error_frameParameter_windowTooLarge) {
      fail(ErrorKind::kLimit,
           "the zstd frame's window is past the limit of 128 MiB; pipe it through 'zstd -dc "
           "--long=31'");
    }
    fail(ErrorKind::kBadInput, "the zstd data is damaged ({}); copy or download it again",
         ZSTD_getErrorName(result));
  }

  std::unique_ptr<Source> frames_;
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> state_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  size_t wanted_ = 0;  // bytes that the library would like next; 0 between frames
};

}  // namespace

bool starts_like_zstd(std::string_view head) {
  if (head.size() < 4) return false;
  const auto magic = load<uint32_t>(head.data());
  return magic == ZSTD_MAGICNUMBER ||
         (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

std::string without_zstd_suffix(const std::string& path) {
  const std::string lower = lower_case(path);
  return lower.ends_with(".zst") || lower.ends_with(".zstd") ? path.substr(0, path.rfind('.'))
                                                             : path;
}

std::unique_ptr<Source> decompressing_source(std::unique_ptr<Source> frames) {
  const std::string name = frames->name();
  return stream_source(name, std::make_unique<DecompressingStream>(std::move(frames)));
}

}  // namespace tensorctl
