#include "os/transaction.h"

#include <unistd.h>

#include <cstdio>

#include "core/fail.h"
#include "os/paths.h"

namespace tensorctl {

Transaction::State::Change& Transaction::State::begin_change(const std::string& path) {
  HiddenName& staging = stagings_[folder_of(path)];
  if (!staging.exists()) {
    staging.create(hidden_stem(folder_of(path)), path,
                   [](const std::string& name) { return mkdir(name.c_str(), 0700) == 0; });
  }
  return changes_.emplace_back(
      Change{.path = path, .backup = staging.path() + "/" + name_of(path)});
}

void Transaction::State::add(std::unique_ptr<PendingFile> file) {
  Change& change = begin_change(file->path());
  change.staged = hidden_stem(folder_of(change.backup)) + std::to_string(changes_.size());
  change.may_replace = file->may_replace();
  file->stage_as(change.staged);
}

void Transaction::State::remove(const std::string& path) {
  if (path_kind(path) == PathKind::kFile) begin_change(path);
}

void Transaction::State::apply(Change& change) {
  const char* path = change.path.c_str();
  PendingFile::check_path(change.path, change.may_replace);
  if (struct stat status{}; lstat(path, &status) == 0) {
    // With a second link, the name never goes missing.
    const bool is_linked = !change.staged.empty() && link(path, change.backup.c_str()) == 0;
    if (!is_linked && std::rename(path, change.backup.c_str()) != 0)
      fail_system(path, "replace it");
    change.has_backup = true;
  }
  if (!change.staged.empty() && std::rename(change.staged.c_str(), path) != 0) {
    fail_system(path, "create it");
  }
  change.is_done = true;
}

bool Transaction::State::undo(const Change& change) {
  if (change.has_backup) return std::rename(change.backup.c_str(), change.path.c_str()) == 0;
  return !change.is_done || change.staged.empty() || unlink(change.path.c_str()) == 0;
}

void Transaction::State::commit() {
  const SignalsDeferred deferred;
  try {
    for (Change& change : changes_) apply(change);
  } catch (const Error& error) {
    std::erase_if(changes_, undo);
    if (changes_.empty()) throw;
    for (auto& [folder, staging] : stagings_) staging.forget();
    throw Error(ErrorKind::kIo,
                fmt::format("cannot put it back after a failure ({}); move the old files out of {}",
                            error.what(), folder_of(changes_[0].backup)),
                changes_[0].path);
  }
  changes_.clear();
  stagings_.clear();
}

Transaction::Transaction() : state_(std::make_unique<State>()) {}
Transaction::~Transaction() = default;
void Transaction::remove(const std::string& path) { state_->remove(path); }
void Transaction::commit() { state_->commit(); }

bool would_replace(const std::string& output, const std::string& input) {
  return output != "-" && is_same_file(input, output);
}

}  // namespace tensorctl
