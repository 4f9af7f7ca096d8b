// The arithmetic of the schemes that are decoded. Each function gives float32.
#pragma once

#include <functional>
#include <span>

#include "tensorctl/tensor.h"

namespace tensorctl {

// The extents that may share a scale. It is asked only if the shapes do not tell.
using BlockChoices = std::function<std::vector<Shape>()>;

// `zero` may be null.
Tensor decode_float8(const Tensor& codes, const Tensor& scale, const Tensor* zero,
                     const BlockChoices& choices);

[[noreturn]] void fail_two_scales(const Tensor& first, const Tensor& second);

// Without `declared`, the scale must be one value, or a vector that fits only one axis.
Tensor decode_onnx(const Tensor& codes, const Tensor& scale, const Tensor* zero,
                   const DeclaredScaling* declared);

bool is_torch_quantized(const DType& dtype);

// `companions` are the scale, the zero point and perhaps the axis.
Tensor decode_torch(const Tensor& codes, std::span<const Tensor> companions,
                    const Context& context);

}  // namespace tensorctl
