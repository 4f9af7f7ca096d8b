// Plain loops, which the compiler vectorises for each Highway target.
#include "kernels/planes.h"

#include <algorithm>
#include <array>

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/planes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorctl::HWY_NAMESPACE {
namespace {

// Words go through a local strip: it cannot alias the planes, so each loop is a simple one.
constexpr int64_t kStrip = 512;

// Two shifts, because std::rotl's own test of the count keeps a loop from being vectorised.
template <typename Word>
HWY_INLINE Word rotated(Word word, int left) {
  constexpr int kBits = 8 * sizeof(Word);
  return static_cast<Word>(word << left | word >> ((kBits - left) & (kBits - 1)));
}

template <typename Word>
void split_words(const uint8_t* words, int64_t count, int rotate, uint8_t* const* planes) {
  std::array<Word, kStrip> strip;
  for (int64_t done = 0; done < count; done += kStrip) {
    const int64_t size = std::min(kStrip, count - done);
    for (int64_t i = 0; i < size; ++i) {
      strip[i] = rotated(load<Word>(words + (done + i) * sizeof(Word)), rotate);
    }
#pragma GCC unroll 8
    for (size_t k = 0; k < sizeof(Word); ++k) {
      uint8_t* HWY_RESTRICT plane = planes[k] + done;
      for (int64_t i = 0; i < size; ++i) plane[i] = static_cast<uint8_t>(strip[i] >> (8 * k));
    }
  }
}

template <typename Word>
void join_words(const uint8_t* const* planes, int64_t count, int rotate,
                uint8_t* HWY_RESTRICT words) {
  std::array<const uint8_t*, sizeof(Word)> from{};
  std::copy_n(planes, from.size(), from.begin());
  const int back =
      (8 * static_cast<int>(sizeof(Word)) - rotate) % (8 * static_cast<int>(sizeof(Word)));
  for (int64_t i = 0; i < count; ++i) {
    Word word = 0;
#pragma GCC unroll 8
    for (size_t k = 0; k < sizeof(Word); ++k) {
      word |= static_cast<Word>(Word{from[k][i]} << (8 * k));
    }
    store(words + i * sizeof(Word), rotated(word, back));
  }
}

}  // namespace

void split(size_t width, const uint8_t* words, int64_t count, int rotate, uint8_t* const* planes) {
  const auto kernel = width == 1   ? split_words<uint8_t>
                      : width == 2 ? split_words<uint16_t>
                      : width == 4 ? split_words<uint32_t>
                                   : split_words<uint64_t>;
  kernel(words, count, rotate, planes);
}

void join(size_t width, const uint8_t* const* planes, int64_t count, int rotate, uint8_t* words) {
  const auto kernel = width == 1   ? join_words<uint8_t>
                      : width == 2 ? join_words<uint16_t>
                      : width == 4 ? join_words<uint32_t>
                                   : join_words<uint64_t>;
  kernel(planes, count, rotate, words);
}

}  // namespace tensorctl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl {

void split_planes(const uint8_t* words, int64_t count, int rotate,
                  std::span<uint8_t* const> planes) {
  TENSORCTL_DISPATCH(split)(planes.size(), words, count, rotate, planes.data());
}

void join_planes(std::span<const uint8_t* const> planes, int64_t count, int rotate,
                 uint8_t* words) {
  TENSORCTL_DISPATCH(join)(planes.size(), planes.data(), count, rotate, words);
}

}  // namespace tensorctl
#endif
