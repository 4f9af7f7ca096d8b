#include "os/hidden_name.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstddef>

#include "core/fail.h"
#include "os/descriptor.h"

namespace tensorctl {
namespace {

// A fixed table of pointers, because a signal handler may not lock or allocate.
std::array<std::atomic<const char*>, 64> hidden_names;

void swap_entry(const char* from, const char* to) {
  for (auto& entry : hidden_names) {
    const char* expected = from;
    if (entry.compare_exchange_strong(expected, to)) return;
  }
}

bool remove_tree(int parent, const char* name) noexcept;

// Returns whether anything went. It calls getdents64 because opendir allocates.
bool remove_entries(int folder) noexcept {
  bool removed = false;
  alignas(dirent64) std::array<char, 1024> records{};
  lseek(folder, 0, SEEK_SET);
  for (ssize_t size = 0; (size = getdents64(folder, records.data(), records.size())) > 0;) {
    for (const char* record = records.data(); record < records.data() + size;
         record += load<uint16_t>(record + offsetof(dirent64, d_reclen))) {
      const std::string_view name = record + offsetof(dirent64, d_name);
      if (name != "." && name != ".." && remove_tree(folder, name.data())) removed = true;
    }
  }
  return removed;
}

// Links are removed, and never followed.
bool remove_tree(int parent, const char* name) noexcept {
  if (unlinkat(parent, name, 0) == 0) return true;
  const int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (folder < 0) return false;
  // Some filesystems skip entries of a folder that shrinks while it is listed.
  while (remove_entries(folder)) {
  }
  close(folder);
  return unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

}  // namespace

HiddenName::~HiddenName() {
  if (exists()) remove_tree(AT_FDCWD, path_.c_str());
  forget();
}

void HiddenName::create(const std::string& stem, const std::string& shown,
                        const std::function<bool(const std::string&)>& make) {
  static std::atomic<int> serial = 0;
  for (;;) {
    path_ = fmt::format("{}{}-{}.tmp", stem, getpid(), serial++);
    swap_entry(nullptr, path_.c_str());
    if (make(path_)) return;
    forget();
    if (errno != EEXIST) fail_system(shown, "create it");
  }
}

void HiddenName::forget() {
  if (exists()) swap_entry(path_.c_str(), nullptr);
  path_.clear();
}

void remove_hidden_names() noexcept {
  for (const auto& entry : hidden_names) {
    if (const char* name = entry.load()) remove_tree(AT_FDCWD, name);
  }
}

}  // namespace tensorctl
