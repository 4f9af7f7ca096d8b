// Writing a shard index.
#pragma once

#include "tensorctl/files.h"

namespace tensorctl {

// A Shard whose tensors lie elsewhere.
struct ShardView {
  std::string name;
  std::span<const Tensor> tensors;
};

// The JSON of an index of these shards.
std::string index_text(std::span<const ShardView> shards);
std::string index_text(std::span<const Shard> shards);

// As save_shard_index(), for a text that is at hand.
void save_index_text(const std::string& path, std::string_view text, const WriteOptions& options);

}  // namespace tensorctl
