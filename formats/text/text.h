// Numbers as text: tables and nested JSON arrays.
#pragma once

#include "format.h"

namespace tensorctl {

extern const Format kCsvFormat;
extern const Format kTsvFormat;
extern const Format kJsonFormat;

}  // namespace tensorctl
