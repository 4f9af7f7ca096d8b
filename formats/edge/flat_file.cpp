#include "edge/flat_file.h"

#include <algorithm>

#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/limits.h"
#include "core/strings.h"
#include "pipeline/spool.h"

namespace tensorctl {
namespace {

// The verifier takes no more. A larger model has its data behind the flatbuffer.
constexpr int64_t kLargestFlatBuffer = (int64_t{1} << 31) - 2;
constexpr flatbuffers::uoffset_t kMostTables = 10'000'000;

}  // namespace

FlatFile::FlatFile(Source& source, int64_t size, const Context& context)
    : source_(source),
      front_(addressable(context, payload({0, std::min(size, kLargestFlatBuffer)}, ""),
                         Verify::kNothing)),
      verifier_(front_.bytes.data(), front_.bytes.size(), 2, kMostTables) {}

FlatTable FlatFile::root() {
  require(verifier_.VerifyOffset(0) != 0);
  return {*this, flatbuffers::GetRoot<flatbuffers::Table>(front_.bytes.data())};
}

PayloadPtr FlatFile::payload(Range range, const std::string& tensor) const {
  if (range.offset < 0 || range.size < 0) fail_too_large();
  return source_.window(range)->take(range.size, tensor);
}

void FlatFile::require(bool is_sound) {
  if (is_sound) return;
  fail(ErrorKind::kBadInput,
       "its FlatBuffers tables fail verification, so it is truncated or damaged; export or "
       "download it again");
}

void FlatFile::spend(size_t bytes) { check_header_size(spent_ += bytes); }

FlatTable::FlatTable(FlatFile& file, const flatbuffers::Table* table)
    : file_(&file), table_(table) {
  if (table != nullptr)
    FlatFile::require(table->VerifyTableStart(file.verifier_) && file.verifier_.EndTable());
}

const uint8_t* FlatTable::pointer(int field) const {
  if (table_ == nullptr) return nullptr;
  FlatFile::require(table_->VerifyOffset(file_->verifier_, slot(field)));
  return table_->GetPointer<const uint8_t*>(slot(field));
}

Range FlatTable::vector(int field, size_t width) const {
  const uint8_t* start = pointer(field);
  if (start == nullptr) return {};
  size_t end = 0;
  FlatFile::require(file_->verifier_.VerifyVectorOrString(start, width, &end));
  const int64_t first = start - file_->front_.bytes.data() + 4;
  return {first, static_cast<int64_t>(end) - first};
}

std::string FlatTable::text(int field) const {
  const Range range = vector(field, 1);
  file_->spend(range.size);
  return std::string(text_of(file_->front_.bytes.subspan(range.offset, range.size)));
}

FlatTable FlatTable::table(int field) const {
  return {*file_, reinterpret_cast<const flatbuffers::Table*>(pointer(field))};
}

std::vector<FlatTable> FlatTable::tables(int field) const {
  const Range range = vector(field, 4);
  file_->spend(range.size / 4 * sizeof(FlatTable));
  std::vector<FlatTable> items;
  for (int64_t at = range.offset; at < range.end(); at += 4) {
    const flatbuffers::uoffset_t step = file_->verifier_.VerifyOffset(at);
    FlatFile::require(step != 0);
    items.emplace_back(
        *file_, reinterpret_cast<const flatbuffers::Table*>(&file_->front_.bytes[at + step]));
  }
  return items;
}

void fail_bad_index(int64_t index, size_t count, std::string_view what) {
  fail(ErrorKind::kBadInput, "it refers to {} {}, but has {}; the file is damaged", what, index,
       count);
}

DType listed_dtype(std::string_view names, int type, std::string_view format) {
  const std::vector<std::string_view> list = split(names, ' ');
  if (type >= 0 && type < std::ssize(list) && list[type] != "-") return builtin_dtype(list[type]);
  return opaque_dtype(fmt::format("{}:{}", format, type), 8);
}

}  // namespace tensorctl
