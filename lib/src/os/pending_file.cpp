#include "os/pending_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "core/fail.h"
#include "os/paths.h"

namespace tensorctl {
namespace {

// Linking an unnamed file without privileges goes through /proc.
std::string proc_path(const Descriptor& file) {
  return fmt::format("/proc/self/fd/{}", file.get());
}

bool link_as(const Descriptor& file, const std::string& path) {
  return linkat(AT_FDCWD, proc_path(file).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

// As far as that is allowed: only root gives files away, but anyone may choose among their groups.
void take_ownership_and_mode(const Descriptor& file, const struct stat& old) {
  fchmod(file.get(), old.st_mode & 0777);
  if (fchown(file.get(), old.st_uid, old.st_gid) == 0) return;
  [[maybe_unused]] const int refused = fchown(file.get(), static_cast<uid_t>(-1), old.st_gid);
}

[[noreturn]] void fail_exists(const std::string& path) {
  throw error_with(ErrorKind::kUsage,
                   say("the file exists; pass `WriteOptions::force` to replace it"), path);
}

}  // namespace

void PendingFile::check_path(const std::string& path, bool force) {
  struct stat status {};
  if (path.ends_with('/') || path_kind(path) == PathKind::kFolder) {
    throw error_with(ErrorKind::kUsage,
                     say("this is a folder; name a file to write, or for a model folder use "
                         "`WriteOptions::model_folder`, with the slash"),
                     path);
  }
  if (lstat(path.c_str(), &status) == 0) {
    if (!force) fail_exists(path);
  } else if (errno != ENOENT || path.empty()) {
    fail_system(path, "create it");
  }
}

PendingFile::PendingFile(const std::string& path, bool force)
    : PendingFile(path, force, hidden_stem(folder_of(path))) {}

PendingFile::PendingFile(std::string path, bool force, std::string stem)
    : path_(std::move(path)), force_(force), stem_(std::move(stem)) {
  check_path(path_, force_);
  constexpr mode_t kMode = 0666;  // less the umask
  descriptor_ = {::open((folder_of(stem_) + ".").c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kMode),
                 path_};
  if (descriptor_.get() >= 0 && access(proc_path(descriptor_).c_str(), F_OK) == 0) return;
  sibling_.create(stem_, path_, [&](const std::string& name) {
    const int fd = ::open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kMode);
    if (fd >= 0) descriptor_ = {fd, path_};
    return fd >= 0;
  });
}

// Returns whether there is a file to replace.
bool PendingFile::settle() {
  struct stat old {};
  const bool replacing = lstat(path_.c_str(), &old) == 0;
  if (replacing && !force_) fail_exists(path_);
  if (replacing) {
    if (stat(path_.c_str(), &old) == 0) take_ownership_and_mode(descriptor_, old);
    if (fsync(descriptor_.get()) != 0) fail_system(path_, "write");
  }
  // Some filesystems report a failed write only on close, which must come before the name does.
  Descriptor::duplicate(descriptor_.get(), path_).close();
  return replacing;
}

void PendingFile::give_hidden_name() {
  if (!is_unnamed()) return;
  sibling_.create(stem_, path_,
                  [&](const std::string& name) { return link_as(descriptor_, name); });
}

void PendingFile::publish() {
  if (!settle() && is_unnamed() && link_as(descriptor_, path_)) return;
  give_hidden_name();
  take_name();
}

void PendingFile::publish_with(PendingFile& description) {
  for (PendingFile* file : {this, &description}) file->settle();
  for (PendingFile* file : {this, &description}) file->give_hidden_name();
  const SignalsDeferred deferred;
  take_name();
  try {
    description.take_name();
  } catch (const Error&) {
    if (force_) unlink(description.path_.c_str());
    throw;
  }
}

void PendingFile::take_name() {
  // Unlike rename, link fails if another process has made the file meanwhile.
  if (!force_) {
    if (link(sibling_.path().c_str(), path_.c_str()) == 0) return;
    if (errno == EEXIST) fail_exists(path_);
  }
  if (std::rename(sibling_.path().c_str(), path_.c_str()) != 0) fail_system(path_, "create it");
  sibling_.forget();
}

void PendingFile::stage_as(const std::string& staged) {
  settle();
  const bool is_named = is_unnamed() && link_as(descriptor_, staged);
  if (is_named) return;
  give_hidden_name();
  if (std::rename(sibling_.path().c_str(), staged.c_str()) != 0) fail_system(path_, "create it");
  sibling_.forget();
}

void PendingFile::publish_as(std::string path) {
  path_ = std::move(path);
  publish();
}

}  // namespace tensorctl
