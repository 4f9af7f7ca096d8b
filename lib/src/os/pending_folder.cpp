#include "os/pending_folder.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include <cstdio>

#include "core/fail.h"
#include "core/strings.h"
#include "os/output.h"
#include "os/paths.h"

namespace tensorctl {
namespace {

size_t spare_descriptors() {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur / 4 : 0;
}

// With a slash, the system calls would follow a link.
std::string without_slash(const std::string& folder) {
  return folder.substr(0, folder.find_last_not_of('/') + 1);
}

}  // namespace

PendingFolder::PendingFolder(std::string path)
    : path_(std::move(path)), home_(nearest_folder(path_)) {
  require_empty();
}

void PendingFolder::require_empty() const {
  if (path_kind(path_) != PathKind::kFolder) {
    struct stat status {};
    if (lstat(without_slash(path_).c_str(), &status) == 0) {
      throw Error(ErrorKind::kUsage, "this is no folder; remove it, or choose another path", path_);
    }
    if (errno != ENOENT) fail_system(path_, "create it");
    return;
  }
  for (const std::string& name : names_in(path_)) {
    // The root of a fresh ext4 volume is as empty as it can be.
    if (name == "lost+found" || path_ + name == staging_.path()) continue;
    throw error_with(ErrorKind::kUsage,
                     say("the folder is not empty (it has {}), and not even `WriteOptions::force` "
                         "mixes a model with other files; remove it, or choose another path",
                         quote(name)),
                     path_);
  }
}

void PendingFolder::add(const std::string& name, const FileContent& content) {
  Output output(std::make_unique<PendingFile>(path_ + name, false, hidden_stem(home_)));
  content(output);
  held_.emplace_back(name, output.release());
  const std::string entry = name.substr(0, name.find('/'));
  if (entry == name || std::find(entries_.begin(), entries_.end(), entry) == entries_.end()) {
    entries_.push_back(entry);
  }
  if (!held_.back().second->is_unnamed() || held_.size() >= spare_descriptors()) gather();
}

void PendingFolder::gather() {
  if (!staging_.exists()) {
    staging_.create(hidden_stem(home_), path_,
                    [](const std::string& path) { return mkdir(path.c_str(), 0777) == 0; });
  }
  for (const auto& [name, file] : held_) {
    const std::string staged = staging_.path() + "/" + name;
    make_folders_above(staged);
    file->publish_as(staged);
  }
  held_.clear();
}

void PendingFolder::publish() {
  gather();
  const SignalsDeferred deferred;
  require_empty();
  if (home_ == path_) return move_entries_up();
  const std::string target = without_slash(path_);
  const NewFolders above(target);
  if (std::rename(staging_.path().c_str(), target.c_str()) != 0) fail_system(path_, "create it");
  staging_.forget();
}

// A folder that exists is filled and not replaced. It may be a mount point or someone's working
// folder, and it has its own owner and permissions.
void PendingFolder::move_entries_up() {
  const std::string staged = staging_.path() + "/";
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (std::rename((staged + entries_[i]).c_str(), (path_ + entries_[i]).c_str()) == 0) continue;
    const int code = errno;
    while (i-- > 0) std::rename((path_ + entries_[i]).c_str(), (staged + entries_[i]).c_str());
    errno = code;
    fail_system(path_, "fill it");
  }
  if (rmdir(staged.c_str()) == 0) staging_.forget();
}

}  // namespace tensorctl
