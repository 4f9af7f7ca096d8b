// A file that is written out of sight and gets its name only when it is complete.
#pragma once

#include <string>

#include "os/descriptor.h"
#include "os/hidden_name.h"

namespace tensorctl {

// It has no name at all where the filesystem has O_TMPFILE, so not even SIGKILL leaves anything
// behind; elsewhere it is a hidden sibling.
class PendingFile {
 public:
  PendingFile(const std::string& path, bool force);
  // The file is made in the folder of `stem`, with which any hidden name of it starts.
  PendingFile(std::string path, bool force, std::string stem);

  // Throws if something is in the way.
  static void check_path(const std::string& path, bool force);

  const Descriptor& descriptor() const { return descriptor_; }
  const std::string& path() const { return path_; }
  bool may_replace() const { return force_; }
  bool is_unnamed() const { return !sibling_.exists(); }

  // An existing file is replaced only once this one is synced, and passes on its permissions.
  void publish();
  void publish_as(std::string path);
  // Readies it to take its own path, but gives it another name for now.
  void stage_as(const std::string& staged);

  // Publishes a second file with this one, after all the steps that are likely to fail. Should its
  // very last step fail, its older version is removed, for that would be wrong about this file.
  void publish_with(PendingFile& description);

 private:
  bool settle();
  void give_hidden_name();
  void take_name();

  std::string path_;
  bool force_;
  std::string stem_;
  Descriptor descriptor_;
  HiddenName sibling_;
};

}  // namespace tensorctl
