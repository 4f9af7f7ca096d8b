// Decoding and encoding ggml's quantized blocks.
#pragma once

#include "core/bytes.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

// Writes DType::block() float32 values for each of `count` blocks. No data needs to be aligned.
using BlockDecoder = void (*)(const uint8_t* blocks, uint8_t* out, int64_t count);

// Null for a dtype that is not one of the block types that can be decoded.
BlockDecoder decoder_for(const DType& dtype);

// The part of decoder_for() that has the types which index a codebook.
BlockDecoder codebook_decoder_for(std::string_view name);

// Writes `count` blocks from float32 values, with the very bytes that ggml gives. Returns false if
// a value is not finite, or a scale is beyond float16.
using BlockEncoder = bool (*)(const uint8_t* values, uint8_t* blocks, int64_t count);

// Null for a dtype that cannot be written.
BlockEncoder encoder_for(const DType& dtype);

}  // namespace tensorctl
