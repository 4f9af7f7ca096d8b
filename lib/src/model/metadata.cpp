#include "tensorctl/metadata.h"

#include <algorithm>

#include "core/fail.h"
#include "core/strings.h"

namespace tensorctl {
namespace {

template <typename T>
bool spells(std::string_view text, T& value) {
  return reads_as(text, value);
}

bool spells(std::string_view text, bool& value) {
  value = text == "true";
  return value || text == "false";
}

template <typename T>
std::optional<T> metadata_as(const Bundle& bundle, std::string_view key, std::string_view kind) {
  const MetadataEntry* entry = find_metadata(bundle, key);
  if (entry == nullptr) return {};
  if (T value{}; spells(trim(entry->value), value)) return value;
  fail(ErrorKind::kBadInput,
       "the metadata {} is {}, but should be {}; correct it with `ModelConversion::metadata`",
       quote(key), quote(entry->value), kind);
}

MetadataType::Kind kind_shown_by(const MetadataEntry& entry) {
  using Kind = MetadataType::Kind;
  const std::string_view text = trim(entry.value);
  if (!entry.is_json || text.starts_with('"')) return Kind::kString;
  if (bool value = false; spells(text, value)) return Kind::kBool;
  if (std::int64_t value = 0; spells(text, value)) return Kind::kInt64;
  if (std::uint64_t value = 0; spells(text, value)) return Kind::kUint64;
  if (double value = 0; spells(text, value)) return Kind::kFloat64;
  return Kind::kOther;
}

}  // namespace

const MetadataEntry* find_metadata(const Bundle& bundle, std::string_view key) {
  const auto found = std::ranges::find(bundle.metadata, key, &MetadataEntry::key);
  return found != bundle.metadata.end() ? &*found : nullptr;
}

std::optional<MetadataType> metadata_type(const Bundle& bundle, const std::string& key) {
  const MetadataEntry* entry = find_metadata(bundle, key);
  if (entry == nullptr) return {};
  const auto declared = bundle.metadata_types.find(key);
  return declared != bundle.metadata_types.end() ? declared->second
                                                 : MetadataType{kind_shown_by(*entry)};
}

std::optional<std::int64_t> metadata_integer(const Bundle& bundle, std::string_view key) {
  return metadata_as<std::int64_t>(bundle, key, "an integer that fits int64");
}

std::optional<double> metadata_real(const Bundle& bundle, std::string_view key) {
  return metadata_as<double>(bundle, key, "a number");
}

std::optional<bool> metadata_bool(const Bundle& bundle, std::string_view key) {
  return metadata_as<bool>(bundle, key, "true or false");
}

void set_metadata(Bundle& bundle, MetadataEntry entry) {
  bundle.metadata_types.erase(entry.key);
  const auto found = std::ranges::find(bundle.metadata, entry.key, &MetadataEntry::key);
  (found != bundle.metadata.end() ? *found : bundle.metadata.emplace_back()) = std::move(entry);
}

}  // namespace tensorctl
