// Files that are JSON throughout: indexes, sidecars and configs.
#pragma once

#include "core/json.h"
#include "store/source.h"

namespace tensorctl {

// All of a file, within the limit on headers.
JsonDocument read_json_file(Source& source, std::string_view what);

// The same for a file from Python's json module, whose NaN and Infinity are read as null.
JsonDocument read_python_json_file(Source& source, std::string_view what);
JsonDocument parse_python_json(std::string_view text, std::string_view what);

}  // namespace tensorctl
