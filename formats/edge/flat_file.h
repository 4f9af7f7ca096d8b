// FlatBuffers without generated code. Each table, field and vector is verified as it is reached.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include "store/source.h"

namespace tensorctl {

class FlatTable;

class FlatFile {
 public:
  // The flatbuffer lies within the first `size` bytes of `source`, whose own size is known.
  FlatFile(Source& source, int64_t size, const Context& context);

  FlatTable root();
  // Any range of the source.
  PayloadPtr payload(Range range, const std::string& tensor) const;

 private:
  friend class FlatTable;

  static void require(bool is_sound);
  // Tables may share what they point to, so a small file could unfold to any size.
  void spend(size_t bytes);

  Source& source_;
  Mapping front_;
  flatbuffers::Verifier verifier_;
  uint64_t spent_ = 0;
};

// A table that is absent has no fields. Fields are numbered from 0, and an absent one is 0 or
// empty.
class FlatTable {
 public:
  FlatTable(FlatFile& file, const flatbuffers::Table* table);

  explicit operator bool() const { return table_ != nullptr; }

  template <typename T>
  T number(int field) const {
    if (table_ == nullptr || !table_->CheckField(slot(field))) return 0;
    FlatFile::require(table_->VerifyField<T>(file_->verifier_, slot(field), 1));
    return load<T>(table_->GetAddressOf(slot(field)));
  }

  template <typename T>
  Shape numbers(int field) const {
    const Range range = vector(field, sizeof(T));
    file_->spend(range.size / sizeof(T) * 8);
    Shape values;
    for (int64_t at = range.offset; at < range.end(); at += sizeof(T))
      values.push_back(static_cast<int64_t>(load<T>(&file_->front_.bytes[at])));
    return values;
  }

  std::string text(int field) const;
  FlatTable table(int field) const;
  std::vector<FlatTable> tables(int field) const;
  // Where the items of a vector lie in the file.
  Range vector(int field, size_t width) const;

 private:
  static flatbuffers::voffset_t slot(int field) { return 4 + 2 * field; }
  const uint8_t* pointer(int field) const;

  FlatFile* file_;
  const flatbuffers::Table* table_;
};

[[noreturn]] void fail_bad_index(int64_t index, size_t count, std::string_view what);

// Throws, naming `what`, if the file's index is outside the list.

template <typename Item>
const Item& flat_item(const std::vector<Item>& items, int64_t index, std::string_view what) {
  if (index < 0 || index >= std::ssize(items)) fail_bad_index(index, items.size(), what);
  return items[index];
}

// The dtype at that place in a list of names, in which "-" is a gap; else opaque, as "FORMAT:N".
DType listed_dtype(std::string_view names, int type, std::string_view format);

}  // namespace tensorctl
