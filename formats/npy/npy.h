// NumPy's .npy, versions 1 to 3.
#pragma once

#include "format.h"

namespace tensorctl {

extern const Format kNpyFormat;

// Reads a header, and gets the bytes that follow it from `take`.
Tensor read_npy(Reading& reading, const std::function<PayloadPtr(int64_t size)>& take);

// All that comes before a row-major tensor's data, byte for byte as NumPy writes it.
std::string npy_header(const Tensor& tensor);

}  // namespace tensorctl
