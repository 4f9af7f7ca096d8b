// Repeated number fields as payloads. A field may be packed or not, and come in any number of
// pieces among the other fields of its message.
#pragma once

#include "onnx/wire.h"

namespace tensorctl::onnx {

struct NumberField {
  uint32_t number;
  WireType entry_type;  // varint, fixed32 or fixed64
  int64_t entry_bits;   // how many of each entry's low bits go into the payload
};

// How many entries a field holds. Both ends are the same unless long runs of varints were passed
// over, which cannot be counted without reading them.
struct Tally {
  int64_t fewest = 0;
  int64_t most = 0;
  std::optional<Range> verbatim;  // bytes of the file that are the payload as they stand
};

enum class Counting { kQuick, kExact };

Tally tally_numbers(Source& source, Range message, NumberField field, Counting counting);

// `count` entries, which `tally` allows. They are decoded, and counted, when they are read.
// `file` has the same bytes as `source`; it is kept, and never read itself.
PayloadPtr numbers_payload(Source& source, std::shared_ptr<const Source> file, Range message,
                           NumberField field, const Tally& tally, int64_t count);

}  // namespace tensorctl::onnx
