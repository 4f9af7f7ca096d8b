#include "containers/zip/writer.h"

#include <algorithm>

#include "containers/zip/deflate.h"
#include "containers/zip/records.h"
#include "core/limits.h"
#include "pipeline/checksum.h"

namespace tensorctl {
namespace {

constexpr uint16_t kVersion = 20;
constexpr uint16_t kVersion64 = 45;
constexpr uint16_t kFlags = 0x0808;             // sizes follow the data; names are UTF-8
constexpr uint16_t kFirstOfJanuary1980 = 0x21;  // a fixed date keeps the output reproducible
constexpr uint16_t kExtraPadding = 0x4246;      // "FB", as torch calls it
constexpr int64_t kAlignment = 64;

template <typename... Numbers>
std::string record(std::string_view signature, Numbers... numbers) {
  std::string bytes(signature);
  (append_number(bytes, numbers), ...);
  return bytes;
}

uint16_t u16(size_t value) { return static_cast<uint16_t>(std::min<size_t>(value, 0xffff)); }
uint32_t u32(int64_t value) { return static_cast<uint32_t>(std::min<int64_t>(value, zip::kSee64)); }

// From "version needed" to the date, which both kinds of header have.
std::string common_fields(bool is_large, bool deflated) {
  return record("", is_large ? kVersion64 : kVersion, kFlags, u16(deflated ? zip::kDeflated : 0),
                u16(0), kFirstOfJanuary1980);
}

}  // namespace

// This must be settled before the data is deflated, which can make it a little larger.
bool ZipWriter::Member::is_large() const {
  return size + (deflated ? size / 64 : 0) >= zip::kSee64;
}

void ZipWriter::begin(std::string name, int64_t size, bool deflated) {
  member_ = {std::move(name), deflated, size, sink_.position()};
  const bool large = member_.is_large();
  std::string extra = large ? record("", zip::kExtra64, u16(16), int64_t{0}, int64_t{0}) : "";
  const int64_t unpadded =
      sink_.position() + zip::kLocalHeaderBytes + std::ssize(member_.name) + std::ssize(extra) + 4;
  const size_t padding = (kAlignment - unpadded % kAlignment) % kAlignment;
  extra += record("", kExtraPadding, u16(padding)) + std::string(padding, 'Z');
  const uint32_t unknown = large ? zip::kSee64 : 0;
  sink_.write(std::string(zip::kLocalHeader) + common_fields(large, deflated) +
              record("", u32(0), unknown, unknown, u16(member_.name.size()), u16(extra.size())) +
              member_.name + extra);
  member_.data_offset = sink_.position();
}

void ZipWriter::end(uint32_t crc) {
  const int64_t stored = sink_.position() - member_.data_offset;
  sink_.write(member_.is_large()
                  ? record(zip::kDataDescriptor, crc, stored, member_.size)
                  : record(zip::kDataDescriptor, crc, u32(stored), u32(member_.size)));
  std::string extra;
  for (const int64_t field : {member_.size, stored, member_.header_offset}) {
    if (field >= zip::kSee64) append_number(extra, field);
  }
  if (!extra.empty()) extra = record("", zip::kExtra64, u16(extra.size())) + extra;
  directory_ +=
      record(zip::kCentralEntry, kVersion64) +
      common_fields(member_.is_large() || !extra.empty(), member_.deflated) +
      record("", crc, u32(stored), u32(member_.size), u16(member_.name.size()), u16(extra.size()),
             u16(0), u16(0), u16(0), u32(0), u32(member_.header_offset)) +
      member_.name + extra;
  check_header_size(directory_.size());
  ++count_;
}

void ZipWriter::add(const std::string& name, std::string_view content) {
  begin(name, std::ssize(content), false);
  sink_.write(content);
  end(crc_share(bytes_of(content), 0, std::ssize(content)));
}

void ZipWriter::add(std::span<const Tensor> tensors,
                    const std::function<Heading(size_t index)>& heading, std::optional<int> level) {
  uint32_t prefix_crc = 0;
  Workspace workspace;
  Framing framing{.wants_crc = true};
  framing.before = [&](size_t index) {
    Heading next = heading(index);
    const Bytes prefix = bytes_of(next.prefix);
    begin(std::move(next.name), std::ssize(prefix) + tensors[index].payload->size(),
          level.has_value());
    prefix_crc = crc_share(prefix, 0, member_.size);
    workspace.reset();
    sink_.write(level ? deflate_piece(prefix, *level, workspace) : prefix);
  };
  framing.after = [&](size_t, uint32_t crc) {
    if (level) sink_.write(kDeflateEnd);
    end(prefix_crc ^ crc);
  };
  if (level) {
    framing.encoder = [&](size_t) {
      return Encoder{kBlockBytes, [&](Bytes chunk, Workspace& scratch) {
                       return deflate_piece(chunk, *level, scratch);
                     }};
    };
  }
  write_payloads(context_, tensors, sink_, framing);
}

void ZipWriter::finish() {
  const int64_t offset = sink_.position();
  const int64_t size = std::ssize(directory_);
  sink_.write(directory_);
  if (count_ >= 0xffff || offset + size >= zip::kSee64) {
    sink_.write(record(zip::kEnd64, int64_t{44}, kVersion64, kVersion64, u32(0), u32(0), count_,
                       count_, size, offset) +
                record(zip::kEnd64Locator, u32(0), offset + size, u32(1)));
  }
  sink_.write(
      record(zip::kEnd, u16(0), u16(0), u16(count_), u16(count_), u32(size), u32(offset), u16(0)));
}

}  // namespace tensorctl
