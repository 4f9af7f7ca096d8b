// What a Transaction holds until it is committed.
#pragma once

#include <map>

#include "os/paths.h"
#include "os/pending_file.h"
#include "tensorctl/files.h"

namespace tensorctl {

class Transaction::State {
 public:
  // Syncs a complete file, and gives up its descriptor.
  void add(std::unique_ptr<PendingFile> file);
  void remove(const std::string& path);
  void commit();

  // Folders that were made for its files, and go again if it fails.
  std::vector<std::unique_ptr<NewFolders>> new_folders;

 private:
  struct Change {
    std::string path;
    std::string staged;  // the new file; empty for a removal
    std::string backup;  // where the old file waits until all have changed
    bool may_replace = true;
    bool has_backup = false;
    bool is_done = false;
  };

  Change& begin_change(const std::string& path);
  static void apply(Change& change);
  static bool undo(const Change& change);

  std::map<std::string, HiddenName> stagings_;  // by the folder that they lie in
  std::vector<Change> changes_;
};

}  // namespace tensorctl
