// The line that starts a part of a .tensor file.
#pragma once

#include <functional>

#include "core/sink.h"
#include "tensorctl/json.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

struct HeaderExtras {
  JsonObject of_header;
  std::function<JsonObject(size_t index)> of_entry;  // may be empty
};

// Padded to the alignment, and to at least `least_size`.
std::string header_line(const Bundle& bundle, const HeaderExtras& extras = {},
                        size_t least_size = 0);

// A payload's checksum, and the padding after it.
void write_trailer(Sink& sink, uint32_t crc);

}  // namespace tensorctl
