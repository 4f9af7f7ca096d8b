// Models in several files: shard indexes, and sets named NAME-00001-of-00003.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tensorctl/files.h"

namespace tensorctl {

struct ShardName {
  std::string before;  // "model"
  std::int64_t number = 0;
  std::int64_t count = 0;
  std::string after;  // ".safetensors"

  std::string with_number(std::int64_t other) const;
};

std::optional<ShardName> parse_shard_name(const std::string& path);

// All the files of the set that `name` belongs to. Those that are missing have a fault.
std::vector<InputFile> shards_of_set(const ShardName& name);

// model.safetensors.index.json, pytorch_model.bin.index.fp16.json and the like.
bool is_index_name(const std::string& path);

// The files that an index names, in natural order.
std::vector<InputFile> shards_of_index(const std::string& path);

// Throws if `path` is a shard, and with only these tensors would lack one that its index promises.
void check_index_survives(const std::string& path, const std::vector<Tensor>& tensors);

}  // namespace tensorctl
