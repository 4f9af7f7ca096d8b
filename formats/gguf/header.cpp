#include "gguf/header.h"

#include <algorithm>

#include <array>
#include <limits>
#include <unordered_set>

#include "common/reading.h"
#include "core/checked.h"
#include "core/element_text.h"
#include "core/limits.h"
#include "core/strings.h"

namespace tensorctl::gguf {
namespace {

// Reads the header's fields, and keeps their sum within the limit on headers.
struct Cursor {
  Source& source;
  Endian endian = Endian::kLittle;

  std::string seen;  // since it was last cleared

  std::string bytes(uint64_t count) {
    std::string field = read_in_header(source, 0, count, "the header");
    seen += field;
    return field;
  }

  template <typename T>
  T number() {
    std::string field = bytes(sizeof(T));
    if (endian == Endian::kBig) std::reverse(field.begin(), field.end());
    return load<T>(field.data());
  }

  int64_t size() {
    const auto value = number<uint64_t>();
    if (value > std::numeric_limits<int64_t>::max()) fail_too_large();
    return static_cast<int64_t>(value);
  }

  // The number of things that follow, each of which takes at least a byte.
  uint64_t count() {
    const auto value = number<uint64_t>();
    check_header_size(value);
    return value;
  }

  std::string string() { return bytes(count()); }
};

void read_signature(Source& source, Header& header) {
  if (!kMagic.starts_with(source.peek(kMagic.size()))) {
    fail(ErrorKind::kBadInput,
         "this does not start with 'GGUF', as a GGUF file does; name its real format with "
         "`ReadOptions::format`, or convert an older GGML model with llama.cpp");
  }
  const auto stored = load<uint32_t>(&source.read(8, "the header")[kMagic.size()]);
  // The magic is the same in both byte orders, so only the version tells them apart.
  const bool big = (stored & 0xffff) == 0;
  const uint32_t version = big ? __builtin_bswap32(stored) : stored;
  if (version != 2 && version != 3) {
    fail(ErrorKind::kUnsupported,
         "this is GGUF version {}, but only versions 2 and 3 are read; convert the model again "
         "with a current llama.cpp",
         version);
  }
  header.endian = big ? Endian::kBig : Endian::kLittle;
  header.stored.version = version;
}

ValueType read_type(Cursor& cursor) {
  const auto id = cursor.number<uint32_t>();
  if (id > static_cast<uint32_t>(ValueType::kFloat64)) {
    fail(ErrorKind::kBadInput,
         "unknown metadata type {} at byte {}; expected 0 to 12, so the header is damaged or its "
         "writer is wrong",
         id, cursor.source.position() - 4);
  }
  return static_cast<ValueType>(id);
}

std::string scalar_json(Cursor& cursor, ValueType type) {
  switch (type) {
    case ValueType::kUint8:
      return std::to_string(cursor.number<uint8_t>());
    case ValueType::kInt8:
      return std::to_string(cursor.number<int8_t>());
    case ValueType::kUint16:
      return std::to_string(cursor.number<uint16_t>());
    case ValueType::kInt16:
      return std::to_string(cursor.number<int16_t>());
    case ValueType::kUint32:
      return std::to_string(cursor.number<uint32_t>());
    case ValueType::kInt32:
      return std::to_string(cursor.number<int32_t>());
    case ValueType::kUint64:
      return std::to_string(cursor.number<uint64_t>());
    case ValueType::kInt64:
      return std::to_string(cursor.number<int64_t>());
    case ValueType::kFloat32:
      return float_json(cursor.number<float>());
    case ValueType::kFloat64:
      return float_json(cursor.number<double>());
    case ValueType::kBool:
      return cursor.number<uint8_t>() != 0 ? "true" : "false";
    default:
      return json_string(cursor.string());
  }
}

MetadataType append_json(Cursor& cursor, ValueType type, size_t depth, std::string& json) {
  if (type != ValueType::kArray) {
    json += scalar_json(cursor, type);
    return {kind_of_value(type)};
  }
  if (depth == kMaxNesting) {
    fail(ErrorKind::kLimit, "arrays are nested past the limit of {}; the header is damaged",
         kMaxNesting);
  }
  const ValueType item_type = read_type(cursor);
  const uint64_t count = cursor.count();
  json += '[';
  MetadataType items{kind_of_value(item_type)};
  for (uint64_t i = 0; i < count; ++i) {
    if (i > 0) json += ',';
    const MetadataType item = append_json(cursor, item_type, depth + 1, json);
    items = i == 0 || item == items ? item : MetadataType{MetadataType::Kind::kOther};
  }
  json += ']';
  return {items.kind, items.depth + 1};
}

int64_t alignment_from(ValueType type, const std::string& value) {
  const int64_t alignment = type == ValueType::kUint32 ? parse_integer(value).value_or(0) : 0;
  if (!is_alignment(alignment)) {
    fail(ErrorKind::kBadInput,
         "general.alignment is {}, but must be a uint32 that is a power of two or a multiple of "
         "8; the header is damaged, or its writer is wrong",
         quote(value));
  }
  return alignment;
}

void read_metadata(Cursor& cursor, uint64_t count, const Context& context, Header& header) {
  std::unordered_set<std::string> keys;
  std::unordered_set<std::string> repeated;
  for (uint64_t i = 0; i < count; ++i) {
    MetadataEntry entry{.key = cursor.string()};
    if (entry.key.empty()) {
      fail(ErrorKind::kBadInput,
           "the metadata key before byte {} is empty; the header is damaged, so fetch it again",
           cursor.source.position());
    }
    cursor.seen.clear();
    const ValueType type = read_type(cursor);
    entry.is_json = type != ValueType::kString;
    MetadataType declared;
    if (entry.is_json) {
      declared = append_json(cursor, type, 0, entry.value);
    } else {
      entry.value = cursor.string();
    }
    if (keys.insert(entry.key).second) {
      if (entry.key == kAlignmentKey) header.alignment = alignment_from(type, entry.value);
      header.metadata_types[entry.key] = declared;
      const bool is_exact =
          !entry.is_json || (declared.depth < 2 && entry.value.find(R"(\\x)") == entry.value.npos &&
                             entry.value.find("nan") == entry.value.npos);
      if (!is_exact && cursor.endian == Endian::kLittle)
        header.stored.values[entry.key] = {entry.value, cursor.seen};
      header.metadata.push_back(std::move(entry));
    } else if (repeated.insert(entry.key).second) {
      note(context, "{}: the metadata key {} is repeated; its first value is kept",
           cursor.source.name(), quote(entry.key));
    }
  }
}

Entry read_entry(Cursor& cursor) {
  Entry entry{.name = cursor.string()};
  with_error_context(cursor.source.name(), entry.name, [&] {
    const auto rank = cursor.number<uint32_t>();
    if (rank > kMaxRank) {
      fail(ErrorKind::kLimit, "rank {} is past the limit of {}; the header is damaged", rank,
           kMaxRank);
    }
    entry.shape.resize(rank);
    for (size_t axis = rank; axis-- > 0;) entry.shape[axis] = cursor.size();
    entry.type = cursor.number<uint32_t>();
    entry.offset = cursor.size();
  });
  return entry;
}

}  // namespace

MetadataType::Kind kind_of_value(ValueType type) {
  using enum MetadataType::Kind;
  // In the order of ValueType.
  constexpr std::array kKinds = {kUint8, kInt8,   kUint16, kInt16,  kUint32, kInt32,  kFloat32,
                                 kBool,  kString, kOther,  kUint64, kInt64,  kFloat64};
  return kKinds.at(static_cast<size_t>(type));
}

Header read_header(Source& source, const Context& context) {
  Header header;
  read_signature(source, header);
  Cursor cursor{source, header.endian};
  const auto tensor_count = cursor.number<uint64_t>();
  check_tensor_count(tensor_count);
  read_metadata(cursor, cursor.count(), context, header);
  for (uint64_t i = 0; i < tensor_count; ++i) header.entries.push_back(read_entry(cursor));
  return header;
}

}  // namespace tensorctl::gguf
