// One chunk as its difference from the same bytes of a base. docs/tensor-format.md has the bytes.
#pragma once

#include "tensor/codec.h"

namespace tensorctl {

struct DeltaCodec {
  Codec alone;  // the chunks' size, and how one is coded without its base
  int word = 1;
  bool is_ordered = false;  // the words are floats, which are first mapped to sort as their values
};

// No coded chunk is longer than its own bytes and this.
inline constexpr int64_t kMostChunkOverhead = 64;

// `base` is empty, or as long as `values`. The result lies in the workspace.
Bytes encode_delta_chunk(const DeltaCodec& codec, int level, Bytes values, Bytes base,
                         Workspace& workspace);

// `values` holds the base's bytes at first, if there is a base.
void decode_delta_chunk(const DeltaCodec& codec, Bytes coded, bool has_base, MutableBytes values,
                        Workspace& workspace);

}  // namespace tensorctl
