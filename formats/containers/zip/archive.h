// Reading zip archives. Zip libraries hide where a member's data lies, which mapping needs.
#pragma once

#include <unordered_map>

#include "store/source.h"

namespace tensorctl {

struct ZipMember {
  std::string name;
  uint16_t flags = 0;
  uint16_t method = 0;
  uint32_t crc = 0;
  int64_t stored_size = 0;
  int64_t size = 0;
  int64_t header_offset = 0;

  bool is_stored() const { return method == 0; }
};

bool starts_like_zip(std::string_view head);

class ZipArchive {
 public:
  // Reads the central directory of all that is left of `source`.
  explicit ZipArchive(Source& source);

  const std::vector<ZipMember>& members() const { return members_; }
  const ZipMember* find(const std::string& name) const;

  // For reading the start of a member. No checksum is verified.
  std::unique_ptr<Source> open(const ZipMember& member);

  // The whole member, which verifies its checksum.
  PayloadPtr payload(const ZipMember& member);

  // A part of a stored member, unverified.
  PayloadPtr payload(const ZipMember& member, Range part);

 private:
  Range data_of(const ZipMember& member);

  std::unique_ptr<Source> source_;
  std::shared_ptr<const Source> unread_;  // for payloads to keep: it holds no descriptor
  std::vector<ZipMember> members_;
  std::unordered_map<std::string_view, const ZipMember*> by_name_;
};

}  // namespace tensorctl
