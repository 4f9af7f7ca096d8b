// Metadata objects in JSON headers.
#pragma once

#include "core/json.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

// An object, or null. Of a repeated key, the first value wins.
std::vector<MetadataEntry> read_metadata(Json object);

// With `strings_only`, as for safetensors, a JSON value is written as a string that holds its text.
std::string metadata_json(const std::vector<MetadataEntry>& metadata, bool strings_only);

}  // namespace tensorctl
