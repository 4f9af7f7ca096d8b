// GGUF, llama.cpp's format: typed metadata, a table of tensors, and aligned data.
#pragma once

#include "format.h"

namespace tensorctl {

extern const Format kGgufFormat;

}  // namespace tensorctl
