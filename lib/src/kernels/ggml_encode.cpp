// ggml's quantizers, without an importance matrix. Their bytes depend on the order of every float32
// sum, so no sum is split: each lane of a vector works on a group of its own, in ggml's order.
//
// Plain loops over the lanes, which the compiler vectorises for each Highway target.
#include <algorithm>

#include "core/ggml_types.h"
#include "kernels/dispatch.h"
#include "kernels/ggml.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ggml_encode.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/ggml_blocks.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::HWY_NAMESPACE {
namespace {

constexpr size_t kGroups = 16;
using Lanes = std::array<float, kGroups>;
using Bytes8 = uint8_t* HWY_RESTRICT;
// Element i of each group, for every i.
template <size_t kLength>
using Groups = std::array<Lanes, kLength>;

template <typename Step>
HWY_INLINE void each_lane(const Step& step) {
#pragma GCC unroll 1
  for (size_t g = 0; g < kGroups; ++g) step(g);
}

// To the nearest even, by the same addition as in ggml, so that even huge values agree.
HWY_INLINE int nearest(float value) {
  return (std::bit_cast<int32_t>(value + 12582912.0F) & 0x7fffff) - 0x400000;
}
HWY_INLINE float code_for(float value, int low, int high) {
  return static_cast<float>(std::min(high, std::max(low, nearest(value))));
}

// With a subnormal step, its inverse is infinite. x86 then leaves a low byte of 0.
HWY_INLINE int truncated(float value) {
  return static_cast<int>(std::fabs(value) < 1e9F ? value : 0);
}
HWY_INLINE float inverse(float step) { return step != 0 ? 1 / step : 0; }

// Stores it as float16, and returns whether that is finite.
HWY_INLINE bool store_half(Bytes8 at, float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7fffffff;
  // Adding a half leaves a subnormal's code, rounded, in the low bits.
  const uint32_t code = magnitude < 0x38800000
                            ? std::bit_cast<uint32_t>(std::fabs(value) + 0.5F) - 0x3f000000
                            : (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
  store(at, static_cast<uint16_t>(code | (bits >> 16 & 0x8000)));
  return code < 0x7c00;
}

// As bits, in which a NaN is above infinity.
HWY_INLINE int32_t largest_magnitude(const float* x, size_t count) {
  int32_t largest = 0;
#pragma GCC unroll 1
  for (size_t i = 0; i < count; ++i)
    largest = std::max(largest, std::bit_cast<int32_t>(x[i]) & 0x7fffffff);
  return largest;
}

// The first of the greatest magnitude, with its sign; +0 if all are zero.
HWY_INLINE float peak_of(const float* x, size_t count) {
  const auto largest = std::bit_cast<float>(largest_magnitude(x, count));
  return largest == 0 ? 0 : *std::find_if(x, x + count, [=](float value) {
    return std::fabs(value) == largest;
  });
}

// One block's two divisions would keep its codes waiting, so several blocks divide together.
constexpr size_t kQ8AtOnce = 16;

bool encode_q8_0(const float* x, Bytes8 out) {
  constexpr size_t kBytes = ggml_block("q8_0").bytes;
  std::array<float, kQ8AtOnce> steps;
  std::array<float, kQ8AtOnce> scales;
  for (size_t k = 0; k < kQ8AtOnce; ++k)
    steps[k] = std::bit_cast<float>(largest_magnitude(x + 32 * k, 32));
  for (size_t k = 0; k < kQ8AtOnce; ++k) {
    steps[k] /= 127;
    scales[k] = inverse(steps[k]);
  }
  for (size_t k = 0; k < kQ8AtOnce; ++k, x += 32, out += kBytes) {
    for (int i = 0; i < 32; ++i) {
      const float value = x[i] * scales[k];
      out[2 + i] = static_cast<uint8_t>(
          truncated(value + std::copysign(0.49999997F, value)));  // half away from 0
    }
    if (!store_half(out, steps[k])) return false;
  }
  return true;
}

// q4_0, q4_1, q5_0 and q5_1.
template <int kBits, bool kHasBase>
bool encode_small(const float* x, Bytes8 out) {
  constexpr int kTop = (1 << kBits) - 1;
  constexpr float kMiddle = 1 << (kBits - 1);
  const float base = kHasBase ? *std::min_element(x, x + 32) : 0;
  const float step =
      kHasBase ? (*std::max_element(x, x + 32) - base) / kTop : peak_of(x, 32) / -kMiddle;
  const float scale = inverse(step);
  std::array<int, 32> codes;
  for (int i = 0; i < 32; ++i) {
    const int code =
        truncated(kHasBase ? (x[i] - base) * scale + 0.5F : x[i] * scale + (kMiddle + 0.5F));
    codes[i] = kHasBase && kBits == 5 ? code : std::min(kTop, code);
  }
  const bool finite = store_half(out, step) && (!kHasBase || store_half(out + 2, base));
  out += kHasBase ? 4 : 2;
  if constexpr (kBits == 5) {
    uint32_t fifth_bits = 0;
    for (int i = 0; i < 32; ++i) fifth_bits |= static_cast<uint32_t>(codes[i] >> 4 & 1) << i;
    store(out, fifth_bits);
    out += 4;
  }
  for (int j = 0; j < 16; ++j) out[j] = static_cast<uint8_t>((codes[j] & 15) | codes[j + 16] << 4);
  return finite;
}

template <size_t kLength>
HWY_INLINE Groups<kLength> in_lanes(const float* x) {
  Groups<kLength> groups;
  for (size_t g = 0; g < kGroups; ++g) {
    for (size_t i = 0; i < kLength; ++i) groups[i][g] = x[g * kLength + i];
  }
  return groups;
}

// For each group: value = step * code + base. Its codes are those of scale * (x - origin).
struct Fit {
  Lanes step{};
  Lanes base{};
  Lanes scale{};
  Lanes origin{};
};

// Tries a row of scales, and for the codes of each finds the best step and base by least squares.
template <int kTop>
Fit fit_with_base(const Groups<32>& x) {
  constexpr float kFirstOffset = kTop == 15 ? -1 : -0.5F;
  constexpr int kTries = kTop == 15 ? 20 : 15;
  Lanes squares{};
  Lanes high = x[0];
  Fit best{.base = x[0]};
  for (const Lanes& row : x) {
    each_lane([&](size_t g) {
      squares[g] += row[g] * row[g];
      best.base[g] = row[g] < best.base[g] ? row[g] : best.base[g];
      high[g] = row[g] > high[g] ? row[g] : high[g];
    });
  }
  Lanes typical;
  each_lane([&](size_t g) {
    typical[g] = std::sqrt(squares[g] / 32);
    best.base[g] = best.base[g] > 0 ? 0 : best.base[g];
    best.scale[g] = kTop / (high[g] - best.base[g]);
    best.step[g] = 1 / best.scale[g];
  });
  const Lanes low = best.origin = best.base;
  Groups<32> weights;
  Groups<32> codes;
  Lanes sum_w{};
  Lanes sum_wx{};
  for (size_t i = 0; i < 32; ++i) {
    each_lane([&](size_t g) {
      weights[i][g] = typical[g] + std::fabs(x[i][g]);
      sum_w[g] += weights[i][g];
      sum_wx[g] += weights[i][g] * x[i][g];
      codes[i][g] = code_for(best.scale[g] * (x[i][g] - low[g]), 0, kTop);
    });
  }
  const auto error_of = [&](const Fit& fit) {
    Lanes error{};
    for (size_t i = 0; i < 32; ++i) {
      each_lane([&](size_t g) {
        const float gap = fit.step[g] * codes[i][g] + fit.base[g] - x[i][g];
        error[g] += weights[i][g] * (gap * gap);
      });
    }
    return error;
  };
  Lanes least = error_of(best);
  for (int k = 0; k <= kTries; ++k) {
    Fit fit{.origin = best.base};
    each_lane([&](size_t g) {
      fit.scale[g] =
          (kFirstOffset + 0.1F * static_cast<float>(k) + kTop) / (high[g] - fit.origin[g]);
    });
    Lanes a{};
    Lanes b{};
    Lanes c{};
    for (size_t i = 0; i < 32; ++i) {
      each_lane([&](size_t g) {
        codes[i][g] = code_for(fit.scale[g] * (x[i][g] - fit.origin[g]), 0, kTop);
        const float weighted = weights[i][g] * codes[i][g];
        a[g] += weighted;
        b[g] += weighted * codes[i][g];
        c[g] += weighted * x[i][g];
      });
    }
    Lanes determinant;
    each_lane([&](size_t g) {
      determinant[g] = sum_w[g] * b[g] - a[g] * a[g];
      const float base = (b[g] * sum_wx[g] - a[g] * c[g]) / determinant[g];
      fit.step[g] = base > 0 ? c[g] / b[g] : (sum_w[g] * c[g] - sum_wx[g] * a[g]) / determinant[g];
      fit.base[g] = base > 0 ? 0 : base;
    });
    const Lanes error = error_of(fit);
    each_lane([&](size_t g) {
      if (!(determinant[g] > 0 && error[g] < least[g])) return;
      least[g] = error[g];
      best.step[g] = fit.step[g];
      best.base[g] = fit.base[g];
      best.scale[g] = fit.scale[g];
      best.origin[g] = fit.origin[g];
    });
  }
  each_lane([&](size_t g) {
    if (high[g] != low[g]) return;
    best.step[g] = best.scale[g] = 0;
    best.base[g] = low[g];
  });
  return best;
}

// One block of q4_k or q5_k, whose groups are the lanes from `first` on.
template <int kTop>
bool pack_with_base(const float* x, const Fit& fit, size_t first, Bytes8 out) {
  float most_step = 0;
  float most_depth = 0;
  for (size_t g = first; g < first + 8; ++g) {
    most_step = std::max(most_step, fit.step[g]);
    most_depth = std::max(most_depth, -fit.base[g]);
  }
  if (!store_half(out, most_step / 63) || !store_half(out + 2, most_depth / 63)) return false;
  const auto factor = [](float most, float value) {
    return std::min(63, nearest((most > 0 ? 63 / most : 0) * value) & 255);
  };
  std::array<uint8_t, 12 + 32 + 128> packed{};  // factors, fifth bits, nibbles
  for (size_t j = 0; j < 8; ++j, x += 32) {
    const size_t g = first + j;
    const int a = factor(most_step, fit.step[g]);
    const int z = factor(most_depth, -fit.base[g]);
    packed[j % 4] |= j < 4 ? a : a >> 4 << 6;
    packed[j % 4 + 4] |= j < 4 ? z : z >> 4 << 6;
    if (j >= 4) packed[j + 4] = static_cast<uint8_t>((a & 15) | z << 4);
    const float step = times(half_at(out), a);
    const float depth = times(half_at(out + 2), z);
    for (size_t i = 0; i < 32; ++i) {
      const int code = static_cast<int>(code_for(
          step != 0 ? (x[i] + depth) / step : fit.scale[g] * (x[i] - fit.origin[g]), 0, kTop));
      packed[12 + i] |= code >> 4 << j;
      packed[44 + j / 2 * 32 + i] |= (code & 15) << j % 2 * 4;
    }
  }
  constexpr size_t kHead = kTop == 15 ? 12 : 44;
  std::memcpy(out + 4, packed.data(), kHead);
  std::memcpy(out + 4 + kHead, &packed[44], 128);
  return true;
}

// Two blocks at once, which fill the lanes.
template <int kTop>
bool encode_with_base(const float* x, Bytes8 out) {
  constexpr GgmlBlock kBlock = ggml_block(kTop == 15 ? "q4_k" : "q5_k");
  const Fit fit = fit_with_base<kTop>(in_lanes<32>(x));
  return pack_with_base<kTop>(x, fit, 0, out) &&
         pack_with_base<kTop>(x + kBlock.elements, fit, 8, out + kBlock.bytes);
}

constexpr float kNegligible = 1e-15F;

// The same for q6_k, which has no base. A negligible group has a step and a scale of 0.
Fit fit_symmetric(const Groups<16>& x) {
  Lanes peak{};
  for (const Lanes& row : x) {
    each_lane(
        [&](size_t g) { peak[g] = std::fabs(row[g]) > std::fabs(peak[g]) ? row[g] : peak[g]; });
  }
  Fit best;
  Lanes merit{};
  for (const int k : {0, -9, -8, -7, -6, -5, -4, -3, -2, -1, 1, 2, 3, 4, 5, 6, 7, 8, 9}) {
    Lanes scale;
    each_lane([&](size_t g) { scale[g] = -(32 + 0.1F * static_cast<float>(k)) / peak[g]; });
    Lanes a{};
    Lanes b{};
    for (const Lanes& row : x) {
      each_lane([&](size_t g) {
        const float code = code_for(scale[g] * row[g], -32, 31);
        a[g] += row[g] * row[g] * row[g] * code;
        b[g] += row[g] * row[g] * code * code;
      });
    }
    each_lane([&](size_t g) {
      if (std::fabs(peak[g]) < kNegligible ||
          (k != 0 && !(b[g] > 0 && a[g] * a[g] > merit[g] * b[g])))
        return;
      best.step[g] = b[g] != 0 ? a[g] / b[g] : 0;
      best.scale[g] = scale[g];
      merit[g] = best.step[g] * a[g];
    });
  }
  return best;
}

bool encode_q6_k(const float* x, Bytes8 out) {
  constexpr GgmlBlock kBlock = ggml_block("q6_k");
  const Fit fit = fit_symmetric(in_lanes<16>(x));
  std::memset(out, 0, kBlock.bytes);
  if (largest_magnitude(fit.step.data(), kGroups) >= 0x7f800000) return false;
  const float peak = peak_of(fit.step.data(), kGroups);
  if (std::fabs(peak) < kNegligible) return true;
  const float scale = -128 / peak;
  if (!store_half(out + 208, 1 / scale)) return false;
  for (size_t g = 0; g < kGroups; ++g, x += 16) {
    out[192 + g] = static_cast<uint8_t>(std::min(127, nearest(scale * fit.step[g])));
    const float step = times(half_at(out + 208), static_cast<std::int8_t>(out[192 + g]));
    const bool is_negligible = step == 0 && fit.scale[g] == 0;
    for (size_t i = 0; i < 16; ++i) {
      const int code = is_negligible
                           ? 0
                           : 32 + static_cast<int>(code_for(
                                      step != 0 ? x[i] / step : fit.scale[g] * x[i], -32, 31));
      out[g / 8 * 64 + g % 4 * 16 + i] |= (code & 15) << g % 8 / 4 * 4;
      out[128 + g / 8 * 32 + g % 2 * 16 + i] |= code >> 4 << g % 8 / 2 * 2;
    }
  }
  return true;
}

// `kEncode` takes `kAtOnce` blocks, which past the end are zeros.
template <bool (*kEncode)(const float*, Bytes8), GgmlBlock kBlock, size_t kAtOnce = 1>
bool encode_blocks(const uint8_t* values, uint8_t* blocks, int64_t count) {
  constexpr size_t kElements = kBlock.elements;
  constexpr size_t kBytes = kBlock.bytes;
  constexpr size_t kBatch = 512 / kElements;
  for (auto left = static_cast<size_t>(count); left > 0;) {
    const size_t taken = std::min(left, kBatch);
    std::array<float, kBatch * kElements> x;
    std::array<uint8_t, kBatch * kBytes> out;
    if (taken < kBatch) x.fill(0);
    std::memcpy(x.data(), values, taken * kElements * sizeof(float));
    if (largest_magnitude(x.data(), x.size()) >= 0x7f800000) return false;
    for (size_t i = 0; i < taken; i += kAtOnce) {
      if (!kEncode(&x[i * kElements], &out[i * kBytes])) return false;
    }
    std::memcpy(blocks, out.data(), taken * kBytes);
    values += taken * kElements * sizeof(float);
    blocks += taken * kBytes;
    left -= taken;
  }
  return true;
}

}  // namespace

BlockEncoder encoder_named(std::string_view name) {
  if (name == "q8_0") return encode_blocks<encode_q8_0, ggml_block("q8_0"), kQ8AtOnce>;
  if (name == "q4_0") return encode_blocks<encode_small<4, false>, ggml_block("q4_0")>;
  if (name == "q4_1") return encode_blocks<encode_small<4, true>, ggml_block("q4_1")>;
  if (name == "q5_0") return encode_blocks<encode_small<5, false>, ggml_block("q5_0")>;
  if (name == "q5_1") return encode_blocks<encode_small<5, true>, ggml_block("q5_1")>;
  if (name == "q4_k") return encode_blocks<encode_with_base<15>, ggml_block("q4_k"), 2>;
  if (name == "q5_k") return encode_blocks<encode_with_base<31>, ggml_block("q5_k"), 2>;
  return name == "q6_k" ? encode_blocks<encode_q6_k, ggml_block("q6_k")> : nullptr;
}

}  // namespace tensorctl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl {

BlockEncoder encoder_for(const DType& dtype) {
  if (dtype.kind() != DTypeKind::kBlockQuantized) return nullptr;
  return TENSORCTL_DISPATCH(encoder_named)(dtype.name());
}

}  // namespace tensorctl
#endif
