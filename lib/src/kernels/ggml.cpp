// Every type here comes down to groups of small integers, each group with a step and perhaps a
// base: value = step * integer + base. So a type only says where its bits lie. The products are
// rounded in the same order as in ggml, which gives the same bits.
//
// Plain loops, which the compiler vectorises for each Highway target.
#include "kernels/ggml.h"

#include <algorithm>
#include <array>

#include "core/ggml_types.h"
#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ggml.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/ggml_blocks.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::HWY_NAMESPACE {
namespace {

using Levels = std::array<float, 16>;

constexpr Levels kNonLinear = {-127, -104, -83, -65, -49, -35, -22, -10,
                               1,    13,   25,  38,  53,  69,  89,  113};
// Twice the values of float4_e2m1fn, except that ggml has no -0.
constexpr Levels kDoubledFloat4 = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

// 32 elements in 16 bytes: byte j holds element j below element j + 16.
template <class Value>
HWY_INLINE void for_nibbles(Block nibbles, Floats out, const Value& value) {
  // Widened first, for the compiler would take no more lanes than 16 bytes have.
  std::array<int32_t, 32> codes;
  const hn::CappedTag<int32_t, 16> d;
  for (size_t j = 0; j < 16; j += hn::Lanes(d)) {
    const auto bytes = hn::PromoteTo(d, hn::LoadU(hn::Rebind<uint8_t, decltype(d)>(), nibbles + j));
    hn::StoreU(hn::And(bytes, hn::Set(d, 15)), d, &codes[j]);
    hn::StoreU(hn::ShiftRight<4>(bytes), d, &codes[j + 16]);
  }
#pragma GCC unroll 1
  for (int j = 0; j < 32; ++j) out[j] = value(codes[j], j);
}

HWY_INLINE int with_fifth_bit(int nibble, uint32_t fifth_bits, int element) {
  return nibble | static_cast<int>(fifth_bits >> element & 1) << 4;
}

HWY_INLINE void decode_levels(float step, const Levels& levels, Block nibbles, Floats out) {
  for_nibbles(nibbles, out, [&](int q, int) { return step * levels[q]; });
}

// step, 16 bytes of nibbles
void q4_0(Block block, Floats out) {
  const float step = half_at(block);
  for_nibbles(block + 2, out, [=](int q, int) { return times(step, q - 8); });
}

// step, base, 16 bytes of nibbles
void q4_1(Block block, Floats out) {
  const float step = half_at(block);
  const float base = half_at(block + 2);
  for_nibbles(block + 4, out, [=](int q, int) { return times(step, q) + base; });
}

// step, 32 fifth bits, 16 bytes of nibbles
void q5_0(Block block, Floats out) {
  const float step = half_at(block);
  const auto fifth = load<uint32_t>(block + 2);
  for_nibbles(block + 6, out,
              [=](int q, int i) { return times(step, with_fifth_bit(q, fifth, i) - 16); });
}

// step, base, 32 fifth bits, 16 bytes of nibbles
void q5_1(Block block, Floats out) {
  const float step = half_at(block);
  const float base = half_at(block + 2);
  const auto fifth = load<uint32_t>(block + 4);
  for_nibbles(block + 8, out,
              [=](int q, int i) { return times(step, with_fifth_bit(q, fifth, i)) + base; });
}

// step, 32 signed bytes
void q8_0(Block block, Floats out) {
  const float step = half_at(block);
  for (int i = 0; i < 32; ++i) out[i] = times(step, static_cast<std::int8_t>(block[2 + i]));
}

// Of 256 two-bit fields, each run of 32 bytes holds 128: the first 32 in its lowest bits, and so
// on.
HWY_INLINE int two_bits(Block fields, int group, int i) {
  return bits_at(fields[group / 8 * 32 + group % 2 * 16 + i], group % 8 / 2 * 2, 2);
}

// 16 pairs of 4-bit factors, 64 bytes of two-bit fields, step, base
void q2_k(Block block, Floats out) {
  for (int group = 0; group < 16; ++group, out += 16) {
    const float step = times(half_at(block + 80), block[group] & 15);
    const float base = times(half_at(block + 82), block[group] >> 4);
    for (int i = 0; i < 16; ++i) out[i] = times(step, two_bits(block + 16, group, i)) - base;
  }
}

// 32 bytes of third bits, 64 bytes of two-bit fields, 16 six-bit factors in 12 bytes, step
void q3_k(Block block, Floats out) {
  for (int group = 0; group < 16; ++group, out += 16) {
    const int factor = bits_at(block[96 + group % 8], group / 8 * 4, 4) |
                       bits_at(block[104 + group % 4], group / 4 * 2, 2) << 4;
    const float step = times(half_at(block + 108), factor - 32);
    for (int i = 0; i < 16; ++i) {
      const int third = bits_at(block[group % 2 * 16 + i], group / 2, 1);
      out[i] = times(step, (two_bits(block + 32, group, i) | third << 2) - 4);
    }
  }
}

// step, base, 8 pairs of six-bit factors in 12 bytes, perhaps 32 bytes of fifth bits, 128 bytes of
// nibbles
template <bool kFifthBits>
void q4_or_q5_k(Block block, Floats out) {
  for (int group = 0; group < 8; ++group, out += 32) {
    // The last four factors of each kind borrow the top bits of the first four's bytes.
    const auto factor = [&](int kind) {
      const int own = block[4 + 4 * kind + group % 4];
      return group < 4 ? own & 63 : bits_at(block[8 + group], 4 * kind, 4) | own >> 6 << 4;
    };
    const float step = times(half_at(block), factor(0));
    const float base = times(half_at(block + 2), factor(1));
    for (int i = 0; i < 32; ++i) {
      int q = bits_at(block[(kFifthBits ? 48 : 16) + group / 2 * 32 + i], group % 2 * 4, 4);
      if constexpr (kFifthBits) q |= bits_at(block[16 + i], group, 1) << 4;
      out[i] = times(step, q) - base;
    }
  }
}

// 128 bytes of nibbles, 64 bytes of upper two-bit fields, 16 signed factors, step
void q6_k(Block block, Floats out) {
  for (int group = 0; group < 16; ++group, out += 16) {
    const float step = times(half_at(block + 208), static_cast<std::int8_t>(block[192 + group]));
    for (int i = 0; i < 16; ++i) {
      const int low = bits_at(block[group / 8 * 64 + group % 4 * 16 + i], group % 8 / 4 * 4, 4);
      out[i] = times(step, (low | two_bits(block + 128, group, i) << 4) - 32);
    }
  }
}

// step, 16 bytes of nibbles
void iq4_nl(Block block, Floats out) { decode_levels(half_at(block), kNonLinear, block + 2, out); }

// step, the upper 2 bits of 8 factors, their lower 4 bits, 128 bytes of nibbles
void iq4_xs(Block block, Floats out) {
  const uint8_t* nibbles = block + 8;
  for (int group = 0; group < 8; ++group, nibbles += 16, out += 32) {
    const int factor = bits_at(block[4 + group / 2], group % 2 * 4, 4) |
                       bits_at(load<uint16_t>(block + 2), group * 2, 2) << 4;
    decode_levels(times(half_at(block), factor - 32), kNonLinear, nibbles, out);
  }
}

// an exponent, 16 bytes of nibbles. The step is 2^(exponent - 128), and 0xff is no NaN here.
void mxfp4(Block block, Floats out) {
  const uint32_t exponent = block[0];
  const uint32_t step = exponent < 2 ? 0x200000U << exponent : (exponent - 1) << 23;
  decode_levels(std::bit_cast<float>(step), kDoubledFloat4, block + 1, out);
}

// four unsigned float8 steps, 32 bytes of nibbles in groups of 16 elements
void nvfp4(Block block, Floats out) {
  for (int group = 0; group < 4; ++group, out += 16) {
    const int exponent = bits_at(block[group], 3, 4);
    const int mantissa = (block[group] & 7) + (exponent > 0 ? 8 : 0);
    const float step =
        block[group] == 0x7f ? 0 : times(0x1p-11F, mantissa << std::max(1, exponent));
    for (int j = 0; j < 8; ++j) {
      out[j] = step * kDoubledFloat4[block[4 + 8 * group + j] & 15];
      out[j + 8] = step * kDoubledFloat4[block[4 + 8 * group + j] >> 4];
    }
  }
}

// step, a sum that is not needed, 32 signed bytes
void q8_1(Block block, Floats out) {
  for (int i = 0; i < 32; ++i)
    out[i] = times(half_at(block), static_cast<std::int8_t>(block[4 + i]));
}

// a float32 step, 256 signed bytes, sums that are not needed
void q8_k(Block block, Floats out) {
  for (int i = 0; i < 256; ++i)
    out[i] = times(load<float>(block), static_cast<std::int8_t>(block[4 + i]));
}

// step, 128 signs
void q1_0(Block block, Floats out) {
  const float step = half_at(block);
  for (const uint8_t* word = block + 2; word < block + 18; word += 4, out += 32) {
    for (int i = 0; i < 32; ++i) out[i] = (load<uint32_t>(word) >> i & 1) != 0 ? step : -step;
  }
}

// step, 64 two-bit fields in order
void q2_0(Block block, Floats out) {
  const float step = half_at(block);
  for (const uint8_t* word = block + 2; word < block + 18; word += 4, out += 16) {
    for (int i = 0; i < 16; ++i) out[i] = times(step, bits_at(load<int32_t>(word), 2 * i, 2) - 1);
  }
}

// A run of bytes that each hold a fraction in base 3. All their first digits come first.
template <int kBytes, int kDigits>
HWY_INLINE void decode_digits(float step, Block bytes, Floats out) {
  for (int digit = 0, power = 1; digit < kDigits; ++digit, power *= 3, out += kBytes) {
    for (int j = 0; j < kBytes; ++j) out[j] = times(step, ((bytes[j] * power & 255) * 3 >> 8) - 1);
  }
}

// runs of 32, 16 and 4 bytes of digits, step
void tq1_0(Block block, Floats out) {
  const float step = half_at(block + 52);
  decode_digits<32, 5>(step, block, out);
  decode_digits<16, 5>(step, block + 32, out + 160);
  decode_digits<4, 4>(step, block + 48, out + 240);
}

// 64 bytes of two-bit fields, step
void tq2_0(Block block, Floats out) {
  const float step = half_at(block + 64);
  for (int group = 0; group < 16; ++group, out += 16) {
    for (int i = 0; i < 16; ++i) out[i] = times(step, two_bits(block, group, i) - 1);
  }
}

}  // namespace

BlockDecoder decoder_named(std::string_view name) {
  static constexpr std::array<std::pair<std::string_view, BlockDecoder>, 20> kDecoders = {{
      {"nvfp4", decode_blocks<nvfp4, ggml_block("nvfp4")>},
      {"q8_1", decode_blocks<q8_1, ggml_block("q8_1")>},
      {"q8_k", decode_blocks<q8_k, ggml_block("q8_k")>},
      {"q1_0", decode_blocks<q1_0, ggml_block("q1_0")>},
      {"q2_0", decode_blocks<q2_0, ggml_block("q2_0")>},
      {"tq1_0", decode_blocks<tq1_0, ggml_block("tq1_0")>},
      {"tq2_0", decode_blocks<tq2_0, ggml_block("tq2_0")>},
      {"q4_0", decode_blocks<q4_0, ggml_block("q4_0")>},
      {"q4_1", decode_blocks<q4_1, ggml_block("q4_1")>},
      {"q5_0", decode_blocks<q5_0, ggml_block("q5_0")>},
      {"q5_1", decode_blocks<q5_1, ggml_block("q5_1")>},
      {"q8_0", decode_blocks<q8_0, ggml_block("q8_0")>},
      {"q2_k", decode_blocks<q2_k, ggml_block("q2_k")>},
      {"q3_k", decode_blocks<q3_k, ggml_block("q3_k")>},
      {"q4_k", decode_blocks<q4_or_q5_k<false>, ggml_block("q4_k")>},
      {"q5_k", decode_blocks<q4_or_q5_k<true>, ggml_block("q5_k")>},
      {"q6_k", decode_blocks<q6_k, ggml_block("q6_k")>},
      {"iq4_nl", decode_blocks<iq4_nl, ggml_block("iq4_nl")>},
      {"iq4_xs", decode_blocks<iq4_xs, ggml_block("iq4_xs")>},
      {"mxfp4", decode_blocks<mxfp4, ggml_block("mxfp4")>},
  }};
  for (const auto& [known, decoder] : kDecoders) {
    if (known == name) return decoder;
  }
  return nullptr;
}

}  // namespace tensorctl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl {

BlockDecoder decoder_for(const DType& dtype) {
  if (dtype.kind() != DTypeKind::kBlockQuantized) return nullptr;
  const BlockDecoder plain = TENSORCTL_DISPATCH(decoder_named)(dtype.name());
  return plain != nullptr ? plain : codebook_decoder_for(dtype.name());
}

}  // namespace tensorctl
#endif
