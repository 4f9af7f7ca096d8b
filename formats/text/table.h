// Rows of numbers, as people and spreadsheets save them.
#pragma once

#include "text/values.h"

namespace tensorctl {

// Adds the values in order, and returns their shape.
Shape parse_table(TextInput& input, Values& values, const Reading& reading);

}  // namespace tensorctl
