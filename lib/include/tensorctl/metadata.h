// A bundle's metadata as typed values.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tensorctl/tensor.h"

namespace tensorctl {

// Null if there is no such key.
const MetadataEntry* find_metadata(const Bundle& bundle, std::string_view key);

// The type that the file declares, or else the one that the JSON shows: int64 (uint64 beyond that),
// float64, bool, string or kOther.
std::optional<MetadataType> metadata_type(const Bundle& bundle, const std::string& key);

// These three give nothing if the key is absent, and throw if its value is of another kind. Text
// that spells the value counts, since safetensors stores nothing but text.
std::optional<std::int64_t> metadata_integer(const Bundle& bundle, std::string_view key);
std::optional<double> metadata_real(const Bundle& bundle, std::string_view key);
std::optional<bool> metadata_bool(const Bundle& bundle, std::string_view key);

// Replaces the key's entry where it stands, or adds one at the end. Any declared type is dropped.
void set_metadata(Bundle& bundle, MetadataEntry entry);

// The same, where the value is text as a user types it: "12", "true", "[1,2]". Throws unless it is
// of that type, and within its range.
void set_metadata(Bundle& bundle, const std::string& key, const std::string& text,
                  MetadataType type);

// The second of those if the bundle declares a type for the key, and otherwise the first.
void set_metadata_as_declared(Bundle& bundle, const MetadataEntry& entry);

// "u32", "f32", "bool", "str" and so on, or a list such as "[str]". Nothing for any other text.
std::optional<MetadataType> parse_metadata_type(std::string_view text);
std::string to_string(MetadataType type);

}  // namespace tensorctl
