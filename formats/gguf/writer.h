// Writes little-endian GGUF as ggml's reader wants it.
#pragma once

#include "format.h"

namespace tensorctl::gguf {

void check_entry(const Tensor& tensor);
void write_file(const Bundle& bundle, const Writing& writing);

}  // namespace tensorctl::gguf
