// Questions about paths on this machine, and changes to them.
#pragma once

#include <string>
#include <vector>

#include "core/path_text.h"

namespace tensorctl {

// Follows symbolic links.
PathKind path_kind(const std::string& path);

bool is_same_file(const std::string& a, const std::string& b);

// Absolute and without links; `path` itself if it leads nowhere.
std::string real_path(const std::string& path);

// `folder` if it exists, else the nearest above it that does. Both are as folder_of gives them.
std::string nearest_folder(std::string folder);

// Whether `inner`, which need not exist, is `outer` or lies below it. Both are as folder_of gives
// them.
bool is_within(const std::string& inner, const std::string& outer);

// `path` ends with a slash. Folders, files and links to files, in no order. A link to a folder is
// left out, since it could lead in a circle; a broken link counts as a file.
std::vector<FolderEntry> list_folder(const std::string& path);

// Everything in the folder, of whatever kind, sorted.
std::vector<std::string> names_in(const std::string& path);

void remove_file(const std::string& path);

// Makes the missing folders above a path, and adds them to `made`. Other processes may be doing
// the same.
void make_folders_above(const std::string& path, std::vector<std::string>* made = nullptr);

// Makes the missing folders above a path, and in the end removes those that have stayed empty.
class NewFolders {
 public:
  explicit NewFolders(const std::string& path);
  NewFolders(const NewFolders&) = delete;
  NewFolders& operator=(const NewFolders&) = delete;
  ~NewFolders();

 private:
  NewFolders() = default;

  std::vector<std::string> made_;
};

}  // namespace tensorctl
