// Packed codes with a scale for each group of a row: unpacking them, and making them.
#pragma once

#include <array>

#include "core/bytes.h"

namespace tensorctl {

enum class Packing {
  kBitStream,        // along the row, from the lowest bit
  kHighNibbleFirst,  // along the row, 4 bits
  kAwqWords,         // 4 bits; a stored row has a 32-bit word for each column of 8 rows
  kNibblesOfTwoRows  // float4; a stored row has a byte for each column of 2 rows
};

// What codes stand for, before any scale.
struct CodeReading {
  int bits = 4;
  Packing packing = Packing::kBitStream;
  float offset = 0;        // is subtracted from a code, where there is no table
  bool has_table = false;  // for 4 and 8 bits
  // For each byte. With 8 bits the first is its value, and with 4 they are its two codes' in order.
  std::array<std::array<float, 2>, 256> table{};
};

// Writes `count` float32 of one row. `field` is which of the rows that share the stored one it is.
void unpack_codes(const CodeReading& reading, Bytes stored, int field, uint8_t* out, int64_t count);

// Each has a float32 for each group. Zeros and biases may be null.
struct RowFactors {
  const uint8_t* scales = nullptr;
  const uint8_t* zeros = nullptr;
  const uint8_t* biases = nullptr;
  int64_t groups = 0;
};

// (value - zero) * scale + bias, with one rounding a step. A group is `group` columns, or else, if
// `group_of_column` is not null, the columns to which that gives its number.
void scale_groups(uint8_t* values, int64_t count, int64_t group, const int32_t* group_of_column,
                  RowFactors factors);

// Raises each of `largest` to the greatest magnitude in its `group` columns of a row of floats, of
// 2 or 4 bytes each. They are bits, so that a NaN is the greatest of all.
void raise_magnitudes(const uint8_t* row, int64_t width, int64_t count, int64_t group,
                      int32_t* largest);

// Divides a row of float32 by each group's scale and clamps it. With `to_integers`, it rounds to
// even.
void divide_groups(uint8_t* row, int64_t count, int64_t group, const float* scales, float limit,
                   bool to_integers);

}  // namespace tensorctl
