// All of a GGUF file that comes before its data, in either byte order.
#pragma once

#include "format.h"

namespace tensorctl::gguf {

inline constexpr std::string_view kMagic = "GGUF";

struct Entry {
  std::string name;
  Shape shape;  // slowest axis first, which is the reverse of the file's order
  uint32_t type = 0;
  int64_t offset = 0;  // from the start of the data
};

struct Header {
  Endian endian = Endian::kLittle;
  int64_t alignment = 32;
  std::vector<MetadataEntry> metadata;
  std::map<std::string, MetadataType> metadata_types;
  std::vector<Entry> entries;
};

// Leaves the source after the last entry, before any padding.
Header read_header(Source& source, const Context& context);

}  // namespace tensorctl::gguf
