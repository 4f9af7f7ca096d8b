// Two cheap probes decide between three ways:
//
//   store          near 8 bits of entropy a byte, and nothing repeats   mantissas, noise
//   entropy-code   skewed bytes, and nothing repeats                    exponents
//   find matches   runs or repeats                                      masks, indices, images
//
// Searching skewed bytes finds only chance matches, which is both slower and larger.
#include "tensor/plane_coder.h"

#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <array>
#include <new>
#include <utility>

namespace tensorctl {
namespace {

constexpr int64_t kWindows = 16;  // places at which a plane is sampled
constexpr int64_t kWindowBytes = 256;

int64_t window_start(Bytes plane, int64_t window) {
  return std::max<int64_t>(0, std::ssize(plane) - kWindowBytes) * window / (kWindows - 1);
}

// Bits a byte, in 256ths. Integer arithmetic keeps the choices, and so the output, the same on
// every machine.
int64_t entropy_of(Bytes plane) {
  const auto log2 = [](uint32_t value) {
    const int whole = std::bit_width(value) - 1;
    const int64_t fraction = (int64_t{value} << 8 >> whole) - 256;
    return 256 * whole + fraction + fraction * (256 - fraction) * 88 / 65536;
  };
  std::array<uint32_t, 256> counts{};
  for (int64_t window = 0; window < kWindows; ++window) {
    for (const uint8_t byte : plane.subspan(window_start(plane, window), kWindowBytes)) {
      ++counts[byte];
    }
  }
  constexpr uint32_t kTotal = kWindows * kWindowBytes;
  int64_t bits = 0;
  for (const uint32_t count : counts) bits += count == 0 ? 0 : count * (log2(kTotal) - log2(count));
  return bits / kTotal;
}

// Remembers every 64th position, and looks up every position within the windows, so that a repeat
// at any distance shows. One repeat will do if it is too long to be chance; shorter ones must turn
// up in most windows.
bool has_repeats(Bytes plane, int64_t entropy) {
  constexpr int64_t kStride = 64;
  constexpr int kTableBits = 13;
  const auto bytes_worth = [&](int64_t bits) {
    return std::clamp<int64_t>(bits * 256 / std::max<int64_t>(entropy, 1), 6, 32);
  };
  const int64_t short_length = bytes_worth(24);
  const int64_t long_length = bytes_worth(48);
  const uint64_t mask = short_length < 8 ? (uint64_t{1} << (8 * short_length)) - 1 : ~uint64_t{0};
  const auto start_of = [&](int64_t at) { return load<uint64_t>(&plane[at]) & mask; };
  std::array<uint32_t, size_t{1} << kTableBits> table{};
  const auto remember = [&](int64_t at) {
    return std::exchange(table[start_of(at) * 0x9e3779b97f4a7c15 >> (64 - kTableBits)],
                         static_cast<uint32_t>(at));
  };
  int64_t remembered = 0;
  int64_t windows_with_repeats = 0;
  for (int64_t window = 0; window < kWindows; ++window) {
    const int64_t start = window_start(plane, window);
    for (; remembered < start; remembered += kStride) remember(remembered);
    bool found = false;
    for (int64_t at = start; at < start + kWindowBytes / 2; ++at) {
      const int64_t earlier = remember(at);
      if (earlier >= at || start_of(earlier) != start_of(at)) continue;
      if (std::memcmp(&plane[earlier], &plane[at], long_length) == 0) return true;
      found = found || std::memcmp(&plane[earlier], &plane[at], short_length) == 0;
    }
    windows_with_repeats += found ? 1 : 0;
  }
  return windows_with_repeats > kWindows / 2;
}

class Compressor {
 public:
  explicit Compressor(bool searches) {
    if (!state_) throw std::bad_alloc();
    if (searches) return;
    // zstd has no switch for "no search", but it can be told to take giant steps. That would also
    // turn off its coding of literals, which this experimental parameter turns back on.
    constexpr auto kLiteralCompressionMode = ZSTD_c_experimentalParam5;
    ZSTD_CCtx_setParameter(state_.get(), ZSTD_c_minMatch, 7);
    ZSTD_CCtx_setParameter(state_.get(), ZSTD_c_hashLog, 6);
    if (ZSTD_isError(ZSTD_CCtx_setParameter(state_.get(), kLiteralCompressionMode, 1)) == 0) {
      ZSTD_CCtx_setParameter(state_.get(), ZSTD_c_targetLength, ZSTD_BLOCKSIZE_MAX);
    }
  }

  // Returns the plane's own size if no frame is shorter than `out`.
  int64_t compress(Bytes plane, int level, MutableBytes out) {
    ZSTD_CCtx_reset(state_.get(), ZSTD_reset_session_only);
    ZSTD_CCtx_setParameter(state_.get(), ZSTD_c_compressionLevel, level);
    const size_t size =
        ZSTD_compress2(state_.get(), out.data(), out.size(), plane.data(), plane.size());
    if (ZSTD_isError(size) != 0 && ZSTD_getErrorCode(size) == ZSTD_error_memory_allocation) {
      throw std::bad_alloc();
    }
    return ZSTD_isError(size) != 0 || size >= out.size() ? std::ssize(plane)
                                                         : static_cast<int64_t>(size);
  }

 private:
  std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> state_{ZSTD_createCCtx(), ZSTD_freeCCtx};
};

}  // namespace

int64_t encode_plane(Bytes plane, int level, uint8_t* out, Workspace& workspace) {
  constexpr int64_t kNoise = 256 * 78 / 10;
  // Entropy coding spends at least a bit a byte, so below this only matches help.
  constexpr int64_t kNearlyConstant = 256 * 3 / 2;
  thread_local Compressor searcher(true);
  thread_local Compressor coder(false);
  const int64_t size = std::ssize(plane);
  const bool probed = size >= kWindows * kWindowBytes;
  const int64_t entropy = probed ? entropy_of(plane) : 0;
  const bool search = entropy < kNearlyConstant || level > 1 || has_repeats(plane, entropy);

  int64_t length = search ? searcher.compress(plane, level, {out, plane.size()}) : size;
  // A search that did no better than the entropy promises may have done harm.
  const int64_t promised = size * std::max<int64_t>(entropy, 256) / (8 * 256);
  if (entropy < kNoise && length > promised) {
    const MutableBytes second = length == size ? MutableBytes(out, size) : workspace.take(length);
    if (const int64_t coded = coder.compress(plane, 1, second); coded < length) {
      if (second.data() != out) std::memcpy(out, second.data(), coded);
      length = coded;
    }
  }
  if (length == size) std::memcpy(out, plane.data(), size);
  return length;
}

}  // namespace tensorctl
