// What most quantization schemes come down to: rows of packed codes, with a scale and perhaps a
// zero point or a bias for each group of columns. A scheme only says where those lie.
#pragma once

#include <optional>

#include "kernels/codes.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

// Shapes do not matter here, only the order of elements. The last row may be short.
struct GroupedCodes {
  Tensor codes;
  Shape shape;            // of the values
  int64_t columns = 0;    // of a row of values
  int64_t row_bytes = 0;  // of a stored row
  int bits = 4;
  Packing packing = Packing::kBitStream;
  float offset = 0;             // is subtracted from each code
  std::optional<Tensor> table;  // or else, the value of each code

  int64_t group = 0;           // columns that share a scale
  int64_t groups = 0;          // scales for a row
  int64_t rows_per_scale = 1;  // rows that share those
  // Without scales, the result is the codes themselves.
  std::optional<Tensor> scales;
  std::optional<Tensor> zeros;
  std::optional<Tensor> biases;
  std::optional<Tensor> group_of_column;  // in place of `group`, unless it is all -1
};

// Lazy, and float32. Throws if the sizes do not fit together.
Tensor grouped_values(const GroupedCodes& layer);

// The value of each float4_e2m1fn code.
Tensor float4_table();

// `change` gets each float32 of the tensor, and the one element of `operand`.
Tensor combined_with_scalar(const Tensor& tensor, const Tensor& operand,
                            float (*change)(float value, float operand));

}  // namespace tensorctl
