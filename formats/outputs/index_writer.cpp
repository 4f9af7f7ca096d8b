// Writing a shard index.
#include <unordered_set>

#include "common/limits.h"
#include "core/checked.h"
#include "folders/shards.h"
#include "os/output.h"
#include "tensorctl/json.h"

namespace tensorctl {

std::string index_text(std::span<const Shard> shards) {
  int64_t total = 0;
  constexpr auto kStyle = JsonObject::Style::kIndented;
  JsonObject map(kStyle);
  std::unordered_set<std::string_view> names;  // others' shards may repeat a tensor
  for (const Shard& shard : shards) {
    for (const Tensor& tensor : shard.tensors) {
      if (!names.insert(tensor.name).second) continue;
      total = checked_add(total, tensor.nbytes());
      map.text(tensor.name, shard.name);
    }
  }
  check_tensor_count(names.size());
  std::string text = JsonObject(kStyle)
                         .json("metadata", JsonObject(kStyle).number("total_size", total).str())
                         .json("weight_map", map.str())
                         .line();
  check_header_size(text.size());
  return text;
}

void save_shard_index(const std::string& path, std::span<const Shard> shards,
                      const WriteOptions& options) {
  Output::check_path(path, options.force);
  const std::string text = with_error_context(path, {}, [&] { return index_text(shards); });
  if (options.dry_run) return;
  Output output(path, options.force);
  output.write(text);
  output.commit(options.transaction.get());
}

}  // namespace tensorctl
