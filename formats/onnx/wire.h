// Protobuf's wire format over a Source. protozero's own reader wants a whole message in memory;
// here a field's bytes are only a range until someone asks for them.
#pragma once

#include <protozero/types.hpp>

#include "store/source.h"

namespace tensorctl::onnx {

using WireType = protozero::pbf_wire_type;

inline constexpr size_t kLongestVarint = 10;

struct Field {
  uint32_t number = 0;
  WireType type = WireType::varint;
  Range range;         // the value's bytes, without tag or length
  uint64_t value = 0;  // of a varint

  // These two throw if the field has another wire type.
  int64_t integer() const;
  Range bytes() const;
};

// The fields of a message in turn. The source may be moved between calls.
class Fields {
 public:
  Fields(Source& source, Range message) : source_(source), at_(message.offset), message_(message) {}

  std::optional<Field> next();

 private:
  uint64_t varint();
  Range advance(uint64_t count);

  Source& source_;
  int64_t at_;
  Range message_;
};

// Removes a varint from the front of `bytes`. Throws if it is cut short or too long.
uint64_t take_varint(std::string_view& bytes);

// A string field. `what` names it if it is longer than `limit`: "a name".
std::string read_text(Source& source, Range range, int64_t limit, std::string_view what);
std::string read_name(Source& source, Range range);

// A StringStringEntryProto.
MetadataEntry read_pair(Source& source, Range message);

// Adds one field of a repeated list of dimensions, packed or not.
void append_dims(Source& source, const Field& field, Shape& shape);

[[noreturn]] void fail_damaged(std::string_view cause);

}  // namespace tensorctl::onnx
