#include "tensorctl/metadata.h"

#include <algorithm>
#include <array>

#include "core/element_text.h"
#include "core/fail.h"
#include "core/json.h"
#include "core/limits.h"
#include "core/metadata_values.h"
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

// In the order of MetadataType::Kind.
constexpr auto kTypeNames = std::to_array<std::string_view>(
    {"str", "bool", "u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "f32", "f64", "any"});

bool is_of_type(Json value, MetadataType type) {
  if (type.kind == MetadataType::Kind::kOther) return true;
  if (std::string ignored; type.depth == 0) {
    return type.kind == MetadataType::Kind::kString
               ? value.type() == JsonType::kString
               : append_metadata_scalar(ignored, type.kind, value.dump());
  }
  bool fits = value.type() == JsonType::kArray;
  if (fits)
    value.for_each_item("", [&](Json item) {
      fits = fits && is_of_type(item, {type.kind, type.depth - 1});
    });
  return fits;
}

// Nothing unless the text is of that type.
std::optional<std::string> typed_json(std::string_view text, MetadataType type) {
  using Kind = MetadataType::Kind;
  if (std::string bytes; type.depth == 0) {
    if (!append_metadata_scalar(bytes, type.kind, lower_case(text))) return {};
    if (type.kind == Kind::kFloat32) return float_json(load<float>(bytes.data()));
    if (type.kind == Kind::kFloat64) return float_json(load<double>(bytes.data()));
    const std::optional<int64_t> number = parse_integer(text);
    return number ? std::to_string(*number)
                  : lower_case(text.substr(text.starts_with('+') ? 1 : 0));
  }
  try {
    const JsonDocument list(text, "the list");
    return is_of_type(list.root(), type) ? std::optional(list.root().dump()) : std::nullopt;
  } catch (const Error&) {
    return {};
  }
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

void set_metadata(Bundle& bundle, const std::string& key, const std::string& text,
                  MetadataType type) {
  if (type == MetadataType{}) return set_metadata(bundle, {key, text});
  const std::optional<std::string> json = typed_json(trim(text), type);
  if (!json) {
    fail(ErrorKind::kUsage,
         "the metadata {} is of the type {}, which {} is not; correct it, or give another type as "
         "in `ModelConversion::metadata={}:str=...`",
         quote(key), to_string(type), quote(text), key);
  }
  set_metadata(bundle, {key, *json, true});
  bundle.metadata_types[key] = type;
}

void set_metadata_as_declared(Bundle& bundle, const MetadataEntry& entry) {
  const auto declared = bundle.metadata_types.find(entry.key);
  if (declared == bundle.metadata_types.end()) return set_metadata(bundle, entry);
  set_metadata(bundle, entry.key, entry.value, declared->second);
}

std::optional<MetadataType> parse_metadata_type(std::string_view text) {
  int depth = 0;
  for (; text.starts_with('[') && text.ends_with(']'); ++depth)
    text = text.substr(1, text.size() - 2);
  const auto* const found = std::ranges::find(kTypeNames, text == "string" ? "str" : text);
  if (found == kTypeNames.end() || depth > static_cast<int>(kMaxNesting)) return {};
  return MetadataType{static_cast<MetadataType::Kind>(found - kTypeNames.begin()), depth};
}

std::string to_string(MetadataType type) {
  return std::string(type.depth, '[') + std::string(kTypeNames.at(static_cast<size_t>(type.kind))) +
         std::string(type.depth, ']');
}

}  // namespace tensorctl
