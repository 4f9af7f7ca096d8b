#include "os/output.h"

#include <fcntl.h>
#include <unistd.h>

#include "core/checked.h"
#include "os/paths.h"
#include "os/pending_file.h"
#include "os/transaction.h"

namespace tensorctl {
namespace {

constexpr size_t kSmallWrite = 32 << 10;
constexpr size_t kBufferBytes = 256 << 10;
constexpr int64_t kSmallestAllocation = 256 << 10;
constexpr int64_t kAllocationStep = 64 << 20;

// /dev/stdout and its kin name a descriptor. Even if that leads to a regular file, the file is
// not ours to replace.
bool names_descriptor(const std::string& path) {
  return path == "/dev/stdout" || path == "/dev/stderr" || is_descriptor_path(path);
}

Descriptor open_stream(const std::string& path) {
  if (path == "-" || path == "/dev/stdout") {
    return Descriptor::duplicate(STDOUT_FILENO, "standard output");
  }
  const int append = names_descriptor(path) ? O_APPEND : 0;
  const int fd = TEMP_FAILURE_RETRY(::open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY | append));
  if (fd < 0) fail_system(path, "open it for writing");
  return {fd, path};
}

}  // namespace

bool Output::is_stream(const std::string& path) {
  return path == "-" || names_descriptor(path) || path_kind(path) == PathKind::kOther;
}

void Output::refuse_terminal(const std::string& path, const Message& remedy) {
  struct stat status {};
  const bool device = path == "-" || (stat(path.c_str(), &status) == 0 && S_ISCHR(status.st_mode));
  if (device && isatty(open_stream(path).get()) == 1)
    throw error_with(ErrorKind::kUsage, say("binary data is not written to a terminal; ") + remedy);
}

void Output::check_path(const std::string& path, bool force) {
  if (!is_stream(path)) PendingFile::check_path(path, force);
}

Output::Output(const std::string& path, bool force) {
  if (is_stream(path)) {
    stream_ = open_stream(path);
    stream_.widen_pipe();
  } else {
    file_ = std::make_unique<PendingFile>(path, force);
  }
}

Output::Output(std::unique_ptr<PendingFile> file) : file_(std::move(file)) {}

Output::~Output() = default;

void Output::write(Bytes bytes) {
  // Whenever anything is sent, so is all but the last byte. Stopping anywhere else could leave a
  // stream at the very end of an earlier part.
  if (bytes.empty()) return;
  const size_t kept = file_ ? 0 : 1;
  if (bytes.size() < kSmallWrite) {
    buffer_ += text_of(bytes);
    if (buffer_.size() < kBufferBytes) return;
    send(bytes_of(buffer_).first(buffer_.size() - kept));
    buffer_.erase(0, buffer_.size() - kept);
    return;
  }
  flush();
  send(bytes.first(bytes.size() - kept));
  buffer_ = text_of(bytes.last(kept));
}

void Output::reserve(int64_t size) {
  flush();
  file_->descriptor().preallocate(flushed_, size);
  flushed_ = checked_add(flushed_, size);
}

void Output::write_at(int64_t offset, Bytes bytes) {
  if (offset >= flushed_) {
    buffer_.replace(offset - flushed_, bytes.size(), text_of(bytes));
    return;
  }
  if (offset + std::ssize(bytes) > flushed_) flush();
  file_->descriptor().write_at(offset, bytes);
}

void Output::commit(Transaction* transaction) {
  flush();
  if (file_ && transaction != nullptr) {
    transaction->state().add(std::move(file_));
  } else if (file_) {
    file_->publish();
  } else {
    stream_.close();
  }
}

std::unique_ptr<PendingFile> Output::release() {
  flush();
  return std::move(file_);
}

void Output::flush() {
  send(bytes_of(buffer_));
  buffer_.clear();
}

void Output::send(Bytes bytes) {
  if (file_) {
    // Writing to allocated space takes a third less time. It goes in steps, because what is
    // expected may be only the claim of a pipe's header.
    const int64_t from = std::max(flushed_, allocated_end_);
    if (flushed_ + std::ssize(bytes) > from && expected_end_ - from >= kSmallestAllocation) {
      allocated_end_ = std::min(expected_end_, from + kAllocationStep);
      file_->descriptor().preallocate(from, allocated_end_ - from);
    }
    file_->descriptor().write_at(flushed_, bytes);
  } else {
    stream_.write(bytes);
  }
  flushed_ += std::ssize(bytes);
}

}  // namespace tensorctl
