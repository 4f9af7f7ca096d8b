#include "containers/zip/archive.h"

#include <algorithm>

#include "common/reading.h"
#include "containers/zip/deflate.h"
#include "containers/zip/records.h"
#include "core/checked.h"
#include "core/limits.h"
#include "core/strings.h"
#include "pipeline/checksum.h"

namespace tensorctl {
namespace {

constexpr size_t kEndBytes = 22;
constexpr size_t kLocatorBytes = 20;
constexpr int64_t kEnd64Bytes = 56;

[[noreturn]] void fail_damaged(std::string_view fault) {
  fail(ErrorKind::kBadInput, "the zip archive is damaged: {}; copy or download it again", fault);
}

int64_t load_size(const char* field) {
  const auto value = load<int64_t>(field);
  if (value < 0) fail_too_large();
  return value;
}

Range find_directory(Source& source) {
  const int64_t size = source.size().value();
  const int64_t tail_size = std::min<int64_t>(size, kLocatorBytes + kEndBytes + 0xffff);
  source.seek(size - tail_size);
  const std::string tail = source.read(tail_size, "the zip directory");
  // A comment may follow the end record, and may itself hold the signature.
  size_t end = tail.size() < kEndBytes ? tail.npos : tail.rfind(zip::kEnd, tail.size() - kEndBytes);
  while (end != tail.npos && end + kEndBytes + load<uint16_t>(&tail[end + 20]) > tail.size()) {
    end = end == 0 ? tail.npos : tail.rfind(zip::kEnd, end - 1);
  }
  if (end == tail.npos) {
    fail(ErrorKind::kBadInput,
         "truncated: the zip archive ends at byte {} without its directory; copy or download it "
         "again",
         size);
  }
  refuse_second_file(
      std::string_view(tail).substr(end + kEndBytes + load<uint16_t>(&tail[end + 20])));
  // The offsets of the last of several archives count from its own start, and so fall short.
  const auto require_adjacent = [&](Range before, size_t in_tail) {
    const int64_t gap =
        size - tail_size + static_cast<int64_t>(in_tail) - checked_add(before.offset, before.size);
    if (gap <= 0) return before;
    source.seek(gap);
    if (starts_like_zip(source.peek(4))) fail_files_joined();
    return before;
  };
  if (end < kLocatorBytes || tail.compare(end - kLocatorBytes, 4, zip::kEnd64Locator) != 0) {
    return require_adjacent({load<uint32_t>(&tail[end + 16]), load<uint32_t>(&tail[end + 12])},
                            end);
  }
  const size_t locator = end - kLocatorBytes;
  source.seek(require_adjacent({load_size(&tail[locator + 8]), kEnd64Bytes}, locator).offset);
  const std::string record = source.read(kEnd64Bytes, "the zip64 end record");
  if (!record.starts_with(zip::kEnd64)) fail_damaged("its zip64 end record is missing");
  return {load_size(&record[48]), load_size(&record[40])};
}

// It holds only the fields that did not fit, in this order.
void apply_extra_64(std::string_view extra, ZipMember& member) {
  while (extra.size() >= 4) {
    const auto id = load<uint16_t>(extra.data());
    std::string_view body = extra.substr(4, load<uint16_t>(&extra[2]));
    extra.remove_prefix(4 + body.size());
    if (id != zip::kExtra64) continue;
    for (int64_t* field : {&member.size, &member.stored_size, &member.header_offset}) {
      if (*field != zip::kSee64) continue;
      if (body.size() < 8) fail_damaged("a zip64 field is too short");
      *field = load_size(body.data());
      body.remove_prefix(8);
    }
  }
}

ZipMember read_entry(Source& source) {
  const std::string fixed = source.read(46, "the zip directory");
  if (!fixed.starts_with(zip::kCentralEntry)) fail_damaged("its directory has a bad entry");
  ZipMember member{.name = source.read(load<uint16_t>(&fixed[28]), "the zip directory"),
                   .flags = load<uint16_t>(&fixed[8]),
                   .method = load<uint16_t>(&fixed[10]),
                   .crc = load<uint32_t>(&fixed[16]),
                   .stored_size = load<uint32_t>(&fixed[20]),
                   .size = load<uint32_t>(&fixed[24]),
                   .header_offset = load<uint32_t>(&fixed[42])};
  apply_extra_64(source.read(load<uint16_t>(&fixed[30]), "the zip directory"), member);
  source.skip(load<uint16_t>(&fixed[32]));
  return member;
}

}  // namespace

bool starts_like_zip(std::string_view head) {
  return head.starts_with(zip::kLocalHeader) || head.starts_with(zip::kEnd);
}

ZipArchive::ZipArchive(Source& source)
    : source_(source.seekable_rest()), unread_(source_->window({0, source_->size().value()})) {
  const Range directory = find_directory(*source_);
  check_header_size(directory.size);
  const int64_t end = checked_add(directory.offset, directory.size);
  source_->seek(directory.offset);
  while (source_->position() < end) {
    members_.push_back(read_entry(*source_));
    // A checkpoint has a few members beside its tensors.
    check_tensor_count(members_.size() - std::min<size_t>(members_.size(), 16));
  }
  for (const ZipMember& member : members_) {
    if (by_name_.try_emplace(member.name, &member).second) continue;
    fail_damaged("it has two members named " + quote(member.name));
  }
}

const ZipMember* ZipArchive::find(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

// The local header's name and extra field may differ in length from the directory's.
Range ZipArchive::data_of(const ZipMember& member) {
  if ((member.flags & 1) != 0 || (!member.is_stored() && member.method != zip::kDeflated)) {
    fail(ErrorKind::kUnsupported,
         "the zip member {} is {}; unzip the archive, and zip it again plainly", quote(member.name),
         (member.flags & 1) != 0 ? "encrypted" : "compressed by a method other than deflate");
  }
  source_->seek(member.header_offset);
  const std::string header = source_->read(zip::kLocalHeaderBytes, "a zip member's header");
  // Deflate cannot shrink anything by more than this.
  constexpr int64_t kBestRatio = 1032;
  if (!header.starts_with(zip::kLocalHeader) || member.size / kBestRatio > member.stored_size ||
      (member.is_stored() && member.size != member.stored_size)) {
    fail_damaged("the member " + quote(member.name) + " is not as the directory says");
  }
  source_->skip(load<uint16_t>(&header[26]) + load<uint16_t>(&header[28]));
  const Range data{source_->position(), member.stored_size};
  source_->skip(data.size);
  return data;
}

std::unique_ptr<Source> ZipArchive::open(const ZipMember& member) {
  std::unique_ptr<Source> data = source_->window(data_of(member));
  if (member.is_stored()) return data;
  return stream_source(source_->name(), inflating_stream(std::move(data)));
}

PayloadPtr ZipArchive::payload(const ZipMember& member) {
  PayloadPtr bytes = member.is_stored() ? payload(member, {0, member.size})
                                        : inflated_payload(unread_, data_of(member), member.size);
  // torch can be told to write no checksums, and then writes zeros.
  return member.crc == 0 ? bytes : with_known_crc(std::move(bytes), member.crc);
}

PayloadPtr ZipArchive::payload(const ZipMember& member, Range part) {
  source_->seek(data_of(member).offset + part.offset);
  return source_->take(part.size, member.name);
}

}  // namespace tensorctl
