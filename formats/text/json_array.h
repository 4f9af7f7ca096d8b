// Nested JSON arrays, parsed without holding the document.
#pragma once

#include "text/values.h"

namespace tensorctl {

// Adds the values in order, and returns their shape.
Shape parse_json_array(TextInput& input, Values& values, const Reading& reading);

}  // namespace tensorctl
