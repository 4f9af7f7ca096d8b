// Models in several files. To write one, give save() or a Writer a WriteOptions::model_folder.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/files.h"

namespace tensorctl {

// Reads "5GB" and "1.5 mb" (powers of 1,000), "2GiB" (of 1,024) or a plain number of bytes.
std::int64_t parse_size(std::string_view text);

// Every `name` below is a path within the folder.
struct Shard {
  std::string name;
  std::vector<Tensor> tensors;
};

struct CopiedFile {
  std::string name;
  std::string from;
};

struct ModelFolderPlan {
  std::vector<Shard> shards;
  std::string index;  // its name; empty if there is none
  std::vector<CopiedFile> copies;
};

// The files of the whole folder, whatever ModelFolderOptions::share says. No payload is read.
ModelFolderPlan plan_model_folder(std::vector<Tensor> tensors, const ModelFolderOptions& options,
                                  const Context& context = {});

// Those that one of several runs writes. The first has the index and the copies.
ModelFolderPlan share_of(ModelFolderPlan plan, const Share& share);

// Writes the index of shards that lie beside it. Of the options, `force` and `dry_run` count.
void save_shard_index(const std::string& path, std::span<const Shard> shards,
                      const WriteOptions& options = {});

}  // namespace tensorctl
