#include "common/metadata.h"

#include <unordered_set>

#include "core/limits.h"
#include "core/strings.h"
#include "tensorctl/json.h"

namespace tensorctl {

std::vector<MetadataEntry> read_metadata(Json object) {
  std::vector<MetadataEntry> metadata;
  if (object.type() == JsonType::kNull) return metadata;
  std::unordered_set<std::string_view> keys;
  object.for_each_member("the metadata", [&](std::string_view key, Json value) {
    if (!keys.insert(key).second) return;
    const bool plain = value.type() == JsonType::kString;
    metadata.push_back(
        {std::string(key), plain ? std::string(value.string("")) : value.dump(), !plain});
  });
  return metadata;
}

std::string metadata_json(const std::vector<MetadataEntry>& metadata, bool strings_only) {
  constexpr size_t kEnclosingLevels = 2;  // the header and its metadata
  JsonObject object(strings_only ? JsonObject::Style::kMinimal : JsonObject::Style::kPrintable);
  for (const MetadataEntry& entry : metadata) {
    if (!entry.is_json || strings_only) {
      object.text(entry.key, entry.value);
      continue;
    }
    // Parsed again, so that no caller's text can break the header or its single line.
    check_header_size(entry.value.size());
    const JsonDocument value(entry.value, "the metadata value " + quote(entry.key),
                             kEnclosingLevels);
    object.json(entry.key, value.root().dump());
  }
  return object.str();
}

}  // namespace tensorctl
