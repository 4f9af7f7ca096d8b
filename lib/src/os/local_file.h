// Regular files on this machine.
#pragma once

#include <mutex>

#include "core/file.h"
#include "os/descriptor.h"

namespace tensorctl {

class LocalFile final : public File {
 public:
  // A file with a path. It stays open only while someone uses it, so any number of files need few
  // descriptors, and every read fails if the file is no longer as it was when `opened`.
  LocalFile(const std::shared_ptr<const Descriptor>& opened, const struct stat& status);

  // A file with no path to reopen (a spool, a redirected standard input), which stays open.
  // Without `status`, it may grow.
  static std::shared_ptr<LocalFile> pinned(std::shared_ptr<const Descriptor> opened,
                                           const struct stat* status);

  // Empty and without a name, in TMPDIR or /var/tmp.
  static std::shared_ptr<LocalFile> temporary();

  const std::string& name() const override { return name_; }
  std::shared_ptr<const Descriptor> descriptor() const;

  // Returns the descriptor.
  std::shared_ptr<const void> read(int64_t offset, MutableBytes into) const override;

  bool can_map() const override { return true; }
  std::optional<Mapping> map(Range range) const override;

 private:
  // Not the inode: some FUSE filesystems number a file anew each time it is opened.
  struct Identity {
    int64_t size = 0;
    int64_t seconds = 0;
    int64_t nanoseconds = 0;

    explicit Identity(const struct stat& status);
    friend bool operator==(const Identity&, const Identity&) = default;
  };

  void check_unchanged() const;
  [[noreturn]] void fail_changed() const;

  std::string name_;
  std::optional<Identity> identity_;
  std::shared_ptr<const Descriptor> pin_;
  mutable std::mutex mutex_;
  mutable std::weak_ptr<const Descriptor> open_;
};

}  // namespace tensorctl
