#include "os/paths.h"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <memory>

#include "os/descriptor.h"

namespace tensorctl {
namespace {

template <typename Visit>
void for_each_entry(const std::string& path, const Visit& visit) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  if (!folder) fail_system(path, "list it");
  for (errno = 0; const dirent* entry = readdir(folder.get()); errno = 0) {
    const std::string name = entry->d_name;
    if (name != "." && name != "..") visit(name, entry->d_type);
  }
  if (errno != 0) fail_system(path, "list it");
}

}  // namespace

PathKind path_kind(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return PathKind::kMissing;
  if (S_ISREG(status.st_mode)) return PathKind::kFile;
  return S_ISDIR(status.st_mode) ? PathKind::kFolder : PathKind::kOther;
}

bool is_same_file(const std::string& a, const std::string& b) {
  struct stat first {};
  struct stat second {};
  if ((a == "-" ? fstat(STDIN_FILENO, &first) : stat(a.c_str(), &first)) != 0 ||
      stat(b.c_str(), &second) != 0 || first.st_dev != second.st_dev) {
    return false;
  }
  // Where inode numbers do not last, the path still tells.
  return first.st_ino == second.st_ino ||
         (first.st_size == second.st_size && a != "-" && real_path(a) == real_path(b));
}

std::string real_path(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(realpath(path.c_str(), nullptr), std::free);
  return real ? real.get() : path;
}

std::string nearest_folder(std::string folder) {
  while (!folder.empty() && path_kind(folder) != PathKind::kFolder) {
    folder.pop_back();
    folder = folder_of(folder);
  }
  return folder;
}

bool is_within(const std::string& inner, const std::string& outer) {
  // By identity and not by name, which links would defeat.
  for (std::string at = nearest_folder(inner); !is_same_file(at + ".", outer + "."); at += "../") {
    if (path_kind(at + "..") != PathKind::kFolder || is_same_file(at + ".", at + ".."))
      return false;
  }
  return true;
}

std::vector<FolderEntry> list_folder(const std::string& path) {
  std::vector<FolderEntry> entries;
  for_each_entry(path, [&](const std::string& name, unsigned type) {
    if (struct stat status{}; type == DT_UNKNOWN && lstat((path + name).c_str(), &status) == 0) {
      type = IFTODT(status.st_mode);
    }
    const bool is_file =
        type == DT_REG || (type == DT_LNK && path_kind(path + name) <= PathKind::kFile);
    if (is_file || type == DT_DIR) entries.push_back({name, !is_file});
  });
  return entries;
}

std::vector<std::string> names_in(const std::string& path) {
  std::vector<std::string> names;
  for_each_entry(path, [&](const std::string& name, unsigned) { names.push_back(name); });
  std::sort(names.begin(), names.end());
  return names;
}

void make_folders_above(const std::string& path, std::vector<std::string>* made) {
  for (size_t end = path.find('/', 1); end != path.npos; end = path.find('/', end + 1)) {
    const std::string folder = path.substr(0, end);
    if (path_kind(folder) == PathKind::kFolder) continue;
    if (mkdir(folder.c_str(), 0777) != 0) {
      if (errno != EEXIST) fail_system(folder, "create it");
    } else if (made != nullptr) {
      made->push_back(folder);
    }
  }
}

// It delegates so that the destructor runs if a later folder cannot be made.
NewFolders::NewFolders(const std::string& path) : NewFolders() { make_folders_above(path, &made_); }

NewFolders::~NewFolders() {
  for (size_t i = made_.size(); i-- > 0;) rmdir(made_[i].c_str());
}

void remove_file(const std::string& path) {
  if (unlink(path.c_str()) != 0) fail_system(path, "remove it");
}

}  // namespace tensorctl
