// Regular files that payloads read from.
#pragma once

#include <mutex>

#include "os/descriptor.h"
#include "pipeline/payload.h"

namespace tensorctl {

class File {
 public:
  // A file with a path. It stays open only while someone uses it, so any number of files need few
  // descriptors, and every read fails if the file is no longer as it was when `opened`.
  File(const std::shared_ptr<const Descriptor>& opened, const struct stat& status);

  // A file with no path to reopen (a spool, a redirected standard input), which stays open.
  // Without `status`, it may grow.
  static std::shared_ptr<File> pinned(std::shared_ptr<const Descriptor> opened,
                                      const struct stat* status);

  const std::string& name() const { return name_; }
  std::shared_ptr<const Descriptor> descriptor() const;

  // Fills `into`. Returns the descriptor, which the caller may hold for its next read.
  std::shared_ptr<const Descriptor> read(int64_t offset, MutableBytes into) const;

  void check_unchanged() const;

 private:
  // Not the inode: some FUSE filesystems number a file anew each time it is opened.
  struct Identity {
    int64_t size = 0;
    int64_t seconds = 0;
    int64_t nanoseconds = 0;

    explicit Identity(const struct stat& status);
    friend bool operator==(const Identity&, const Identity&) = default;
  };

  [[noreturn]] void fail_changed() const;

  std::string name_;
  std::optional<Identity> identity_;
  std::shared_ptr<const Descriptor> pin_;
  mutable std::mutex mutex_;
  mutable std::weak_ptr<const Descriptor> open_;
};

PayloadPtr file_payload(std::shared_ptr<const File> file, Range range);

}  // namespace tensorctl
