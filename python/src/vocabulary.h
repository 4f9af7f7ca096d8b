// The library's settings as Python's users know them.
#pragma once

#include <string>

#include "tensorctl/error.h"

namespace tensorctl::python {

std::string keyword_for(const Remedy& remedy);

}  // namespace tensorctl::python
