// ggml's types whose blocks index a codebook, each entry of which is 4 or 8 elements.
#include <vector>

#include "core/ggml_types.h"
#include "kernels/dispatch.h"
#include "kernels/ggml.h"
#include "kernels/ggml_codebooks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ggml_iq.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/ggml_blocks.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::HWY_NAMESPACE {
namespace {

template <const Codebook& kBook>
const float* entries() {
  static const std::vector<float> values = [] {
    std::vector<float> all;
    for (const char digit : kBook.digits) all.push_back(kBook.levels.at(digit - '0'));
    return all;
  }();
  return values.data();
}

// Seven stored signs get an eighth that makes their number even.
HWY_INLINE int with_parity(int signs) { return signs | __builtin_parity(signs) << 7; }

template <int kCount>
HWY_INLINE void put_signed(float step, const float* HWY_RESTRICT entry, int signs, Floats out) {
#pragma GCC unroll 1
  for (int j = 0; j < kCount; ++j)
    out[j] = (signs & 1 << j) != 0 ? -(step * entry[j]) : step * entry[j];
}

HWY_INLINE void put_shifted(float step, const float* HWY_RESTRICT entry, bool downwards,
                            Floats out) {
  const float shift = downwards ? -0.125F : 0.125F;
  for (int j = 0; j < 8; ++j) out[j] = step * (entry[j] + shift);
}

HWY_INLINE float half_step(float step, int factor) {
  return step * (0.5F + static_cast<float>(factor));
}
HWY_INLINE int nibble(Block nibbles, int index) {
  return bits_at(nibbles[index / 2], index % 2 * 4, 4);
}

// step; for each 32 elements, 4 indices and a word of 4 x 7 signs and a factor
void iq2_xxs(Block block, Floats out) {
  const float* book = entries<kIq2Xxs>();
  const float step = half_at(block);
  for (int i = 0; i < 32; ++i, out += 8) {
    const auto word = load<int32_t>(&block[6 + i / 4 * 8]);
    put_signed<8>(half_step(step, bits_at(word, 28, 4)) * 0.25F,
                  &book[8 * block[2 + i / 4 * 8 + i % 4]], with_parity(bits_at(word, i % 4 * 7, 7)),
                  out);
  }
}

// step, 32 words of a 9-bit index and 7 signs, 16 four-bit factors
void iq2_xs(Block block, Floats out) {
  const float* book = entries<kIq2Xs>();
  const float step = half_at(block);
  for (int i = 0; i < 32; ++i, out += 8) {
    const int word = load<uint16_t>(&block[2 + 2 * i]);
    put_signed<8>(half_step(step, nibble(block + 66, i / 2)) * 0.25F, &book[8 * (word & 511)],
                  with_parity(word >> 9), out);
  }
}

// step, 32 indices, 32 bytes of signs, the indices' upper 2 bits, 16 four-bit factors
void iq2_s(Block block, Floats out) {
  const float* book = entries<kIq2S>();
  const float step = half_at(block);
  for (int i = 0; i < 32; ++i, out += 8) {
    const int index = block[2 + i] | bits_at(block[66 + i / 4], i % 4 * 2, 2) << 8;
    put_signed<8>(half_step(step, nibble(block + 74, i / 2)) * 0.25F, &book[8 * index],
                  block[34 + i], out);
  }
}

// step, 64 indices, 8 words of 4 x 7 signs and a factor
void iq3_xxs(Block block, Floats out) {
  const float* book = entries<kIq3Xxs>();
  const float step = half_at(block);
  for (int i = 0; i < 64; ++i, out += 4) {
    const auto word = load<int32_t>(&block[66 + i / 8 * 4]);
    put_signed<4>(half_step(step, bits_at(word, 28, 4)) * 0.5F, &book[4 * block[2 + i]],
                  with_parity(bits_at(word, i / 2 % 4 * 7, 7)) >> i % 2 * 4, out);
  }
}

// step, 64 indices, their ninth bits, 32 bytes of signs, 8 four-bit factors
void iq3_s(Block block, Floats out) {
  const float* book = entries<kIq3S>();
  const float step = half_at(block);
  std::array<float, 256> magnitudes;
  for (int i = 0; i < 64; ++i) {
    const int index = block[2 + i] | bits_at(block[66 + i / 8], i % 8, 1) << 8;
    std::memcpy(&magnitudes[4 * i], &book[4 * index], 4 * sizeof(float));
  }
  for (int i = 0; i < 8; ++i)
    put_signed<32>(times(step, 1 + 2 * nibble(block + 106, i)), &magnitudes[32 * i],
                   load<int32_t>(&block[74 + 4 * i]), &out[32 * i]);
}

// step, 32 indices, 8 words of 4 x 3 upper bits, a factor and the direction of the shift
void iq1_s(Block block, Floats out) {
  const float* book = entries<kIq1S>();
  const float step = half_at(block);
  for (int i = 0; i < 32; ++i, out += 8) {
    const int word = load<uint16_t>(&block[34 + i / 4 * 2]);
    const int index = block[2 + i] | bits_at(word, i % 4 * 3, 3) << 8;
    put_shifted(times(step, 1 + 2 * bits_at(word, 12, 3)), &book[8 * index], word >> 15 != 0, out);
  }
}

// 32 indices, 32 nibbles of 3 upper bits and a direction, 4 words of 4 factors and a quarter of the
// step
void iq1_m(Block block, Floats out) {
  const float* book = entries<kIq1S>();
  const std::array<uint8_t, 2> halves = {static_cast<uint8_t>(block[49] >> 4 | (block[51] & 0xf0)),
                                         static_cast<uint8_t>(block[53] >> 4 | (block[55] & 0xf0))};
  const float step = half_at(halves.data());
  for (int i = 0; i < 32; ++i, out += 8) {
    const int upper = nibble(block + 32, i);
    const int factor = bits_at(load<uint16_t>(&block[48 + i / 8 * 2]), i / 2 % 4 * 3, 3);
    put_shifted(times(step, 1 + 2 * factor), &book[8 * (block[i] | (upper & 7) << 8)],
                upper >> 3 != 0, out);
  }
}

}  // namespace

BlockDecoder codebook_decoder(std::string_view name) {
  if (name == "iq2_xxs") return decode_blocks<iq2_xxs, ggml_block("iq2_xxs")>;
  if (name == "iq2_xs") return decode_blocks<iq2_xs, ggml_block("iq2_xs")>;
  if (name == "iq2_s") return decode_blocks<iq2_s, ggml_block("iq2_s")>;
  if (name == "iq3_xxs") return decode_blocks<iq3_xxs, ggml_block("iq3_xxs")>;
  if (name == "iq3_s") return decode_blocks<iq3_s, ggml_block("iq3_s")>;
  if (name == "iq1_s") return decode_blocks<iq1_s, ggml_block("iq1_s")>;
  return name == "iq1_m" ? decode_blocks<iq1_m, ggml_block("iq1_m")> : nullptr;
}

}  // namespace tensorctl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl {

BlockDecoder codebook_decoder_for(std::string_view name) {
  return TENSORCTL_DISPATCH(codebook_decoder)(name);
}

}  // namespace tensorctl
#endif
