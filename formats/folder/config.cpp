// What a Hugging Face model's config.json says about its weights.
#include "common/json.h"
#include "core/fail.h"
#include "io/paths.h"
#include "io/source.h"
#include "tensorctl/files.h"

namespace tensorctl {

std::optional<Shape> configured_block_size(const std::string& path) {
  const std::string config = folder_of(path) + "config.json";
  if (is_anonymous(path) || path_kind(config) != PathKind::kFile) return {};
  return concerning(config, {}, [&]() -> std::optional<Shape> {
    const JsonDocument document = read_json_file(*open_source(config), "the model's configuration");
    std::optional<Json> value = document.root();
    for (const std::string_view key : {"quantization_config", "weight_block_size"}) {
      value = value->type() == JsonType::kObject ? value->find(key) : std::nullopt;
      if (!value || value->type() == JsonType::kNull) return {};
    }
    return value->shape("'weight_block_size'");
  });
}

}  // namespace tensorctl
