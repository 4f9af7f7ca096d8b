// Quantizing one tensor. All is lazy, and a value that is not finite is an error when it is read.
#pragma once

#include "tensorctl/tensor.h"

namespace tensorctl {

// `type` is one that encoder_for() knows, and its blocks divide the last axis.
Tensor encode_blocks(const Tensor& tensor, const DType& type);

struct ScaledCodes {
  Tensor codes;
  Tensor scales;  // float32, one for each block
};

// Of a matrix, to int8 or a float8. A block is `rows` by `columns`, and its largest magnitude gets
// the largest code.
ScaledCodes encode_scaled(const Tensor& matrix, const DType& type, std::int64_t rows,
                          std::int64_t columns, const Context& context);

}  // namespace tensorctl
