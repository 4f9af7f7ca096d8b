// A folder that several processes fill at once, each with files of its own, and with no lock.
#pragma once

#include "os/pending_folder.h"

namespace tensorctl {

class SharedFolder {
 public:
  // `path` ends with a slash. `member` tells this process from the others; what an earlier one of
  // that number left unfinished is removed.
  SharedFolder(std::string path, int64_t member, bool force);

  // The file appears whole, at once. Without `force`, one that is there already must have the same
  // bytes, or the start of them, as a machine that lost power may leave.
  void add(const std::string& name, const FileContent& content) const;

 private:
  std::string path_;
  std::string stem_;
  bool force_;
};

}  // namespace tensorctl
