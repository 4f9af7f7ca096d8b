#include "outputs/index_writer.h"

#include <unordered_set>

#include "core/checked.h"
#include "core/limits.h"
#include "core/strings.h"
#include "os/output.h"

namespace tensorctl {

// An index can have 100 MB, so it is written straight into a string of its size. JsonObject would
// copy it for each level.
std::string index_text(std::span<const ShardView> shards) {
  constexpr size_t kAroundEntry = std::string_view(",\n    '': ''").size();
  int64_t total = 0;
  size_t length = 128;
  std::unordered_set<std::string_view> unwritten;  // others' shards may repeat a tensor
  for (const ShardView& shard : shards) {
    for (const Tensor& tensor : shard.tensors) {
      if (!unwritten.insert(tensor.name).second) continue;
      total = checked_add(total, tensor.nbytes());
      length += tensor.name.size() + shard.name.size() + kAroundEntry;
    }
  }
  check_tensor_count(unwritten.size());
  std::string text = fmt::format(
      "{{\n  \"metadata\": {{\n    \"total_size\": {}\n  }},\n  \"weight_map\": {{", total);
  text.reserve(length);
  for (const ShardView& shard : shards) {
    const std::string file = stored_json_string(shard.name);
    for (const Tensor& tensor : shard.tensors) {
      if (unwritten.erase(tensor.name) == 0) continue;
      text += fmt::format("\n    {}: {}{}", stored_json_string(tensor.name), file,
                          unwritten.empty() ? "" : ",");
    }
  }
  text += "\n  }\n}\n";
  check_header_size(text.size());
  return text;
}

std::string index_text(std::span<const Shard> shards) {
  std::vector<ShardView> views;
  views.reserve(shards.size());
  for (const Shard& shard : shards) views.push_back({shard.name, shard.tensors});
  return index_text(views);
}

void save_index_text(const std::string& path, std::string_view text, const WriteOptions& options) {
  Output::check_path(path, options.force);
  if (options.dry_run) return;
  Output output(path, options.force);
  output.write(text);
  output.commit(options.transaction.get());
}

void save_shard_index(const std::string& path, std::span<const Shard> shards,
                      const WriteOptions& options) {
  save_index_text(path, with_error_context(path, {}, [&] { return index_text(shards); }), options);
}

}  // namespace tensorctl
