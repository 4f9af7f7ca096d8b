// Plain loops, which the compiler vectorises for each Highway target.
#include "kernels/packing.h"

#include <algorithm>
#include <array>

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/packing.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorctl::HWY_NAMESPACE {
namespace {

// A Word has one byte for each element of a packed byte.
template <typename Word>
HWY_INLINE Word spread(Word byte) {
  if constexpr (sizeof(Word) == 2) return static_cast<Word>((byte | byte << 4) & 0x0f0f);
  const Word pairs = (byte | byte << 12) & 0x000f000f;
  return static_cast<Word>((pairs | pairs << 6) & 0x03030303);
}

template <typename Word>
HWY_INLINE uint8_t squeeze(Word word) {
  if constexpr (sizeof(Word) == 2) return static_cast<uint8_t>((word & 0x0f) | (word >> 4 & 0xf0));
  const uint32_t values = word & 0x03030303;
  const uint32_t pairs = (values | values >> 6) & 0x000f000f;
  return static_cast<uint8_t>(pairs | pairs >> 12);
}

template <typename Word>
void unpack_words(const uint8_t* HWY_RESTRICT in, uint8_t* HWY_RESTRICT out, size_t count) {
  const size_t whole = count / sizeof(Word);
  for (size_t i = 0; i < whole; ++i) store(out + i * sizeof(Word), spread<Word>(in[i]));
  if (count % sizeof(Word) == 0) return;
  const Word tail = spread<Word>(in[whole]);
  std::memcpy(out + whole * sizeof(Word), &tail, count % sizeof(Word));
}

template <typename Word>
void pack_words(const uint8_t* HWY_RESTRICT in, uint8_t* HWY_RESTRICT out, size_t count) {
  const size_t whole = count / sizeof(Word);
  for (size_t i = 0; i < whole; ++i) out[i] = squeeze(load<Word>(in + i * sizeof(Word)));
  if (count % sizeof(Word) == 0) return;
  Word tail = 0;
  std::memcpy(&tail, in + whole * sizeof(Word), count % sizeof(Word));
  out[whole] = squeeze(tail);
}

template <size_t kWidth>
void swap_words(uint8_t* words, size_t size) {
  for (size_t at = 0; at < size; at += kWidth) {
    const auto word = load<std::array<uint8_t, kWidth>>(words + at);
    for (size_t k = 0; k < kWidth; ++k) words[at + k] = word[kWidth - 1 - k];
  }
}

}  // namespace

void unpack(int64_t bits, const uint8_t* in, uint8_t* out, size_t count) {
  (bits == 4 ? unpack_words<uint16_t> : unpack_words<uint32_t>)(in, out, count);
}

void pack(int64_t bits, const uint8_t* in, uint8_t* out, size_t count) {
  (bits == 4 ? pack_words<uint16_t> : pack_words<uint32_t>)(in, out, count);
}

void reverse_words(int64_t width, uint8_t* words, size_t size) {
  if (width == 2) return swap_words<2>(words, size);
  if (width == 4) return swap_words<4>(words, size);
  if (width == 8) return swap_words<8>(words, size);
  for (size_t at = 0; at < size; at += width) std::reverse(words + at, words + at + width);
}

}  // namespace tensorctl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl {

void unpack_bits(int64_t bits, Bytes in, MutableBytes out) {
  TENSORCTL_DISPATCH(unpack)(bits, in.data(), out.data(), out.size());
}

void pack_bits(int64_t bits, Bytes in, MutableBytes out) {
  TENSORCTL_DISPATCH(pack)(bits, in.data(), out.data(), in.size());
}

void swap_bytes(int64_t width, MutableBytes words) {
  TENSORCTL_DISPATCH(reverse_words)(width, words.data(), words.size());
}

}  // namespace tensorctl
#endif
