// A folder whose files are written out of sight, and appear together.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/sink.h"
#include "os/pending_file.h"

namespace tensorctl {

// Writes the whole of one file.
using FileContent = std::function<void(Sink& sink)>;

// The files stay unnamed for as long as there are descriptors to spare, so that not even SIGKILL
// leaves anything behind. Then they gather in a hidden folder, which is renamed in the end.
class PendingFolder {
 public:
  // `path` ends with a slash, and is absent or empty. Nothing is created yet.
  explicit PendingFolder(std::string path);

  // `name` may lead into subfolders.
  void add(const std::string& name, const FileContent& content);
  void publish();

 private:
  void require_empty() const;
  void gather();
  void move_entries_up();

  std::string path_;
  std::string home_;  // the nearest folder that exists: path_ itself, or one above it
  HiddenName staging_;
  std::vector<std::pair<std::string, std::unique_ptr<PendingFile>>> held_;
  std::vector<std::string> entries_;  // of the top level, in the order added
};

}  // namespace tensorctl
