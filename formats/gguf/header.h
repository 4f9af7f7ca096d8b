// All of a GGUF file that comes before its data, in either byte order.
#pragma once

#include <bit>

#include "format.h"

namespace tensorctl {

struct StoredHeader {
  // A value with its type, for one that JSON cannot hold exactly, such as a list of odd bytes.
  struct Value {
    std::string json;
    std::string bytes;
  };

  uint32_t version = 3;
  bool is_padded = true;  // a file without tensors may end with its header
  std::map<std::string, Value> values;
};

}  // namespace tensorctl

namespace tensorctl::gguf {

enum class ValueType : uint32_t {
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kUint32,
  kInt32,
  kFloat32,
  kBool,
  kString,
  kArray,
  kUint64,
  kInt64,
  kFloat64,
};

MetadataType::Kind kind_of_value(ValueType type);

inline constexpr std::string_view kMagic = "GGUF";
inline constexpr std::string_view kAlignmentKey = "general.alignment";
inline constexpr int64_t kDefaultAlignment = 32;

// The specification asks for a multiple of 8, and ggml for a power of two.
constexpr bool is_alignment(int64_t bytes) {
  return bytes > 0 && (bytes % 8 == 0 || std::has_single_bit<uint64_t>(bytes));
}

struct Entry {
  std::string name;
  Shape shape;  // slowest axis first, which is the reverse of the file's order
  uint32_t type = 0;
  int64_t offset = 0;  // from the start of the data
};

struct Header {
  Endian endian = Endian::kLittle;
  int64_t alignment = kDefaultAlignment;
  std::vector<MetadataEntry> metadata;
  std::map<std::string, MetadataType> metadata_types;
  std::vector<Entry> entries;
  StoredHeader stored;
};

// Leaves the source after the last entry, before any padding.
Header read_header(Source& source, const Context& context);

}  // namespace tensorctl::gguf
