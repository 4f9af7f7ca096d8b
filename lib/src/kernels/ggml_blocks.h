// What the kernels for ggml's blocks share. Include it after highway.h. The guard flips for each
// target, as Highway's own do.
#if defined(TENSORCTL_GGML_BLOCKS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORCTL_GGML_BLOCKS_H
#undef TENSORCTL_GGML_BLOCKS_H
#else
#define TENSORCTL_GGML_BLOCKS_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cmath>

#include "core/bytes.h"
#include "core/ggml_types.h"
#include "kernels/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::HWY_NAMESPACE {

using Block = const uint8_t* HWY_RESTRICT;
using Floats = float* HWY_RESTRICT;

HWY_INLINE float half_at(Block at) {
  const uint32_t code = load<uint16_t>(at);
  const uint32_t magnitude = (code & 0x7fff) << 13;
  const uint32_t bits = (code & 0x7c00) == 0x7c00 ? magnitude | 0x7f800000
                        : (code & 0x7c00) == 0
                            ? std::bit_cast<uint32_t>(static_cast<float>(code & 0x3ff) * 0x1p-24F)
                            : magnitude + ((127 - 15) << 23);
  return std::bit_cast<float>(bits | (code & 0x8000) << 16);
}

HWY_INLINE int bits_at(int word, int shift, int count) {
  return word >> shift & ((1 << count) - 1);
}

HWY_INLINE float times(float step, int integer) { return step * static_cast<float>(integer); }

template <void (*kDecode)(Block, Floats), GgmlBlock kBlock>
void decode_blocks(const uint8_t* blocks, uint8_t* out, int64_t count) {
  constexpr size_t kElements = kBlock.elements;
  for (int64_t i = 0; i < count; ++i) {
    std::array<float, kElements> values;
    kDecode(blocks + i * kBlock.bytes, values.data());
    const hn::CappedTag<float, 16> d;
    for (size_t j = 0; j < kElements; j += hn::Lanes(d), out += 4 * hn::Lanes(d))
      store_lanes(with_plain_nan(d, hn::LoadU(d, &values[j])), d, out);
  }
}

}  // namespace tensorctl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
