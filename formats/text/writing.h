// A tensor's values as text, formatted in parallel.
#pragma once

#include "format.h"

namespace tensorctl {

// A line for each row; a vector has one value a line.
void write_table(const Tensor& tensor, char separator, const Writing& writing);

// A line for each innermost array.
void write_json_array(const Tensor& tensor, const Writing& writing);

}  // namespace tensorctl
