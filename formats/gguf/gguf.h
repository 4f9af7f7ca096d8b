// GGUF, llama.cpp's format: typed metadata, a table of tensors, and aligned data. Only read.
#pragma once

#include "format.h"

namespace tensorctl {

extern const Format kGgufFormat;

}  // namespace tensorctl
