#include "common/metadata.h"

#include <unordered_set>

#include "common/limits.h"
#include "core/strings.h"
#include "tensorctl/text.h"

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
  const auto quoted = strings_only ? stored_json_string : json_string;
  std::string text = "{";
  for (const MetadataEntry& entry : metadata) {
    if (text.size() > 1) text += ',';
    text += quoted(entry.key) + ":";
    if (entry.is_json && !strings_only) {
      // Parsed again, so that no caller's text can break the header or its single line.
      check_header_size(entry.value.size());
      text += JsonDocument(entry.value, "the metadata value " + quote(entry.key), kEnclosingLevels)
                  .root()
                  .dump();
    } else {
      text += quoted(entry.value);
    }
  }
  return text + "}";
}

}  // namespace tensorctl
