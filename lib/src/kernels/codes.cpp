// Plain loops, which the compiler vectorises for each Highway target.
#include "kernels/codes.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/codes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::HWY_NAMESPACE {
namespace {

using In = const uint8_t* HWY_RESTRICT;
using Out = uint8_t* HWY_RESTRICT;

HWY_INLINE float float_at(In floats, int64_t index) { return load<float>(floats + 4 * index); }
HWY_INLINE void put_float(Out floats, int64_t index, float value) {
  store(floats + 4 * index, value);
}

// Eight codes are whole bytes, whatever their width.
template <int kBits>
void unpack_stream(Bytes stored, float offset, Out out, int64_t count) {
  const auto unpack = [=](uint64_t word, int64_t first, int64_t codes) {
    for (int64_t k = 0; k < codes; ++k)
      put_float(
          out, first + k,
          static_cast<float>(static_cast<int>(word >> k * kBits) & ((1 << kBits) - 1)) - offset);
  };
  int64_t i = 0;
  for (; i + 8 <= count && i / 8 * kBits + 8 <= std::ssize(stored); i += 8)
    unpack(load<uint64_t>(&stored[i / 8 * kBits]), i, 8);
  for (; i < count; i += 8) {
    uint64_t word = 0;
    std::memcpy(&word, &stored[i / 8 * kBits],
                std::min<int64_t>(kBits, std::ssize(stored) - i / 8 * kBits));
    unpack(word, i, std::min<int64_t>(8, count - i));
  }
}

HWY_INLINE float float4_value(uint32_t code) {
  const uint32_t magnitude = code & 7;
  return std::bit_cast<float>(
      (magnitude < 2 ? magnitude * 0x3f000000 : (magnitude << 22) + 0x3f000000) | (code & 8) << 28);
}

template <bool kHasBias>
HWY_INLINE float scaled_value(float value, float scale, float zero, float bias) {
  value = (value - zero) * scale;
  if constexpr (kHasBias) value += bias;
  return std::isnan(value) ? std::numeric_limits<float>::quiet_NaN()
                           : value;  // CPUs differ in theirs
}

// `kGroup` is 0 for a length that is known only now.
template <bool kHasBias, int64_t kGroup>
void scale_each_group(Out values, int64_t count, int64_t group, RowFactors factors) {
  for (int64_t g = 0; count > 0;
       ++g, count -= group, values += 4 * std::min(group, count + group)) {
    const float scale = float_at(factors.scales, g);
    const float zero = factors.zeros != nullptr ? float_at(factors.zeros, g) : 0;
    const float bias = kHasBias ? float_at(factors.biases, g) : 0;
    const int64_t length = kGroup > 0 ? kGroup : std::min(group, count);
#pragma GCC unroll 1
    for (int64_t i = 0; i < length; ++i)
      put_float(values, i, scaled_value<kHasBias>(float_at(values, i), scale, zero, bias));
  }
}

// A row has few groups, and a look-up in each register of them is quicker than a gather.
void scale_indexed(Out values, int64_t count, const int32_t* HWY_RESTRICT group_of_column,
                   RowFactors factors) {
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> di;
  const auto lanes = static_cast<int32_t>(hn::Lanes(d));
  constexpr int64_t kMostRegisters = 12;
  const int64_t padded = (factors.groups + lanes - 1) / lanes * lanes;
  std::vector<float> table(2 * padded);
  std::memcpy(table.data(), factors.scales, 4 * factors.groups);
  if (factors.zeros != nullptr) std::memcpy(&table[padded], factors.zeros, 4 * factors.groups);
  int64_t i = 0;
  for (; padded <= kMostRegisters * lanes && i + lanes <= count; i += lanes) {
    const auto groups = hn::LoadU(di, group_of_column + i);
    const auto places = hn::IndicesFromVec(d, hn::And(groups, hn::Set(di, lanes - 1)));
    auto scale = hn::Zero(d);
    auto zero = hn::Zero(d);
    for (int32_t first = 0; first < padded; first += lanes) {
      const auto reaches = hn::RebindMask(d, hn::Gt(groups, hn::Set(di, first - 1)));
      scale =
          hn::IfThenElse(reaches, hn::TableLookupLanes(hn::LoadU(d, &table[first]), places), scale);
      zero = hn::IfThenElse(
          reaches, hn::TableLookupLanes(hn::LoadU(d, &table[padded + first]), places), zero);
    }
    const auto value = hn::Mul(hn::Sub(load_lanes(d, values + 4 * i), zero), scale);
    store_lanes(with_plain_nan(d, value), d, values + 4 * i);
  }
  for (; i < count; ++i) {
    const int32_t g = group_of_column[i];
    put_float(values, i, scaled_value<false>(float_at(values, i), table[g], table[padded + g], 0));
  }
}

void scale_columns(Out values, int64_t count, In scales) {
  for (int64_t i = 0; i < count; ++i)
    put_float(values, i, scaled_value<false>(float_at(values, i), float_at(scales, i), 0, 0));
}

}  // namespace

void unpack_row(const CodeReading& reading, Bytes stored, int field, Out out, int64_t count) {
  In in = stored.data();
  const float offset = reading.offset;
  if (reading.packing == Packing::kAwqWords) {
    const int shift = 4 * (field / 2 + field % 2 * 4);  // from the lowest, the rows 0 2 4 6 1 3 5 7
    for (int64_t i = 0; i < count; ++i)
      put_float(out, i, static_cast<float>(load<int32_t>(in + 4 * i) >> shift & 15));
  } else if (reading.packing == Packing::kNibblesOfTwoRows) {
    for (int64_t i = 0; i < count; ++i) put_float(out, i, float4_value(in[i] >> 4 * field));
  } else if (reading.bits == 4 && !reading.has_table && reading.packing == Packing::kBitStream) {
    for (int64_t i = 0; i < count / 2; ++i) {
      put_float(out, 2 * i, static_cast<float>(in[i] & 15) - offset);
      put_float(out, 2 * i + 1, static_cast<float>(in[i] >> 4) - offset);
    }
    if (count % 2 != 0) put_float(out, count - 1, reading.table[in[count / 2]][0]);
  } else if (reading.bits == 4) {
    // One look-up gives both of a byte's values.
    for (int64_t i = 0; i < count / 2; ++i)
      store(out + 8 * i, load<uint64_t>(reading.table[in[i]].data()));
    if (count % 2 != 0) put_float(out, count - 1, reading.table[in[count / 2]][0]);
  } else if (reading.has_table) {
    for (int64_t i = 0; i < count; ++i) put_float(out, i, reading.table[in[i]][0]);
  } else if (reading.bits == 8) {
    for (int64_t i = 0; i < count; ++i) put_float(out, i, static_cast<float>(in[i]) - offset);
  } else {
    constexpr std::array kByWidth = {unpack_stream<1>, unpack_stream<2>, unpack_stream<3>,
                                     unpack_stream<4>, unpack_stream<5>, unpack_stream<6>,
                                     unpack_stream<7>};
    kByWidth.at(reading.bits - 1)(stored, offset, out, count);
  }
}

void scale_row(uint8_t* values, int64_t count, int64_t group, const int32_t* group_of_column,
               RowFactors factors) {
  if (group_of_column != nullptr) {
    scale_indexed(values, count, group_of_column, factors);
  } else if (factors.biases != nullptr) {
    scale_each_group<true, 0>(values, count, group, factors);
  } else if (group == 1 && factors.zeros == nullptr) {
    scale_columns(values, count, factors.scales);
  } else if (group == 16 && count % 16 == 0) {
    scale_each_group<false, 16>(values, count, group, factors);
  } else {
    scale_each_group<false, 0>(values, count, group, factors);
  }
}

template <typename Bits>
void raise_row_of(In row, int64_t count, int64_t group, int32_t* largest) {
  for (int64_t begin = 0; begin < count; begin += group, ++largest) {
    const int64_t end = std::min(count, begin + group);
    auto most = static_cast<Bits>(*largest);
    for (int64_t i = begin; i < end; ++i)
      most = std::max<Bits>(most,
                            load<Bits>(row + sizeof(Bits) * i) & std::numeric_limits<Bits>::max());
    *largest = most;
  }
}

void raise_row(In row, int64_t width, int64_t count, int64_t group, int32_t* largest) {
  (width == 2 ? raise_row_of<int16_t> : raise_row_of<int32_t>)(row, count, group, largest);
}

void divide_row(Out row, int64_t count, int64_t group, const float* scales, float limit,
                bool to_integers) {
  constexpr float kRounder = 12582912;  // a sum with it has no fraction
  for (int64_t begin = 0; begin < count; begin += group) {
    const int64_t end = std::min(count, begin + group);
    const float scale = scales[begin / group];
    for (int64_t i = begin; i < end; ++i) {
      const float code = std::min(limit, std::max(-limit, float_at(row, i) / scale));
      put_float(row, i, to_integers ? code + kRounder - kRounder : code);
    }
  }
}

}  // namespace tensorctl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl {

void unpack_codes(const CodeReading& reading, Bytes stored, int field, uint8_t* out,
                  int64_t count) {
  TENSORCTL_DISPATCH(unpack_row)(reading, stored, field, out, count);
}

void scale_groups(uint8_t* values, int64_t count, int64_t group, const int32_t* group_of_column,
                  RowFactors factors) {
  TENSORCTL_DISPATCH(scale_row)(values, count, group, group_of_column, factors);
}

void raise_magnitudes(const uint8_t* row, int64_t width, int64_t count, int64_t group,
                      int32_t* largest) {
  TENSORCTL_DISPATCH(raise_row)(row, width, count, group, largest);
}

void divide_groups(uint8_t* row, int64_t count, int64_t group, const float* scales, float limit,
                   bool to_integers) {
  TENSORCTL_DISPATCH(divide_row)(row, count, group, scales, limit, to_integers);
}

}  // namespace tensorctl
#endif
