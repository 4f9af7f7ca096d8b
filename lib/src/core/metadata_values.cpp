#include "core/metadata_values.h"

#include "core/bytes.h"
#include "core/strings.h"

namespace tensorctl {
namespace {

template <typename T>
bool append_as(std::string& out, std::string_view text) {
  T value{};
  if (!reads_as(text, value)) return false;
  append_number(out, value);
  return true;
}

}  // namespace

bool append_metadata_scalar(std::string& out, MetadataType::Kind kind, std::string_view text) {
  using enum MetadataType::Kind;
  // JSON has NaN and infinity as strings.
  if (text.size() > 2 && text.starts_with('"')) text = text.substr(1, text.size() - 2);
  switch (kind) {
    case kBool:
      return append_as<uint8_t>(out, text == "true" ? "1" : text == "false" ? "0" : "");
    case kUint8:
      return append_as<uint8_t>(out, text);
    case kInt8:
      return append_as<int8_t>(out, text);
    case kUint16:
      return append_as<uint16_t>(out, text);
    case kInt16:
      return append_as<int16_t>(out, text);
    case kUint32:
      return append_as<uint32_t>(out, text);
    case kInt32:
      return append_as<int32_t>(out, text);
    case kUint64:
      return append_as<uint64_t>(out, text);
    case kInt64:
      return append_as<int64_t>(out, text);
    case kFloat32:
      return append_as<float>(out, text);
    case kFloat64:
      return append_as<double>(out, text);
    default:
      return false;
  }
}

}  // namespace tensorctl
