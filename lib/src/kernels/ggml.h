// Decoding ggml's quantized blocks.
#pragma once

#include "core/bytes.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

// Writes DType::block() float32 values for each of `count` blocks. No data needs to be aligned.
using BlockDecoder = void (*)(const uint8_t* blocks, uint8_t* out, int64_t count);

// Null for a dtype that is not one of the block types that can be decoded.
BlockDecoder decoder_for(const DType& dtype);

}  // namespace tensorctl
