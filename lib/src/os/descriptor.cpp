#include "os/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "core/fail.h"

namespace tensorctl {
namespace {

Message remedy_for(int code) {
  switch (code) {
    case ENOENT:
    case ENOTDIR:
      return say("; check the path");
    case EACCES:
    case EPERM:
    case EROFS:
      return say("; check the permissions");
    case ENOSPC:
    case EDQUOT:
      return say("; free some space, or use another disk");
    case EMFILE:
      return say("; raise 'ulimit -n', or lower `Context::threads`");
    default:
      return {};
  }
}

// Repeats a read or a write through interruptions. A parent may have left a standard stream in
// non-blocking mode, so EAGAIN means waiting.
template <typename Call>
size_t retry(const Descriptor& file, short event, const Call& call) {
  for (;;) {
    const ssize_t count = call();
    if (count >= 0) return static_cast<size_t>(count);
    if (errno == EAGAIN) {
      pollfd waiting{file.get(), event, 0};
      poll(&waiting, 1, -1);
    } else if (errno != EINTR) {
      fail_system(file.name(), event == POLLIN ? "read" : "write");
    }
  }
}

}  // namespace

void fail_system(const std::string& file, std::string_view action) {
  const int code = errno;
  throw error_with(
      ErrorKind::kIo,
      say("cannot {}: {}", action, std::generic_category().message(code)) + remedy_for(code), file);
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(fd_, other.fd_);
  std::swap(name_, other.name_);
  return *this;
}

Descriptor::~Descriptor() {
  if (fd_ >= 0) ::close(fd_);
}

Descriptor Descriptor::open_for_reading(const std::string& path) {
  const int fd = TEMP_FAILURE_RETRY(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  if (fd < 0) fail_system(path, "open");
  return {fd, path};
}

Descriptor Descriptor::duplicate(int fd, const std::string& name) {
  const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 3);
  if (copy < 0) fail_system(name, "use it");
  return {copy, name};
}

struct stat Descriptor::status() const {
  struct stat status {};
  if (fstat(fd_, &status) != 0) fail_system(name_, "examine it");
  return status;
}

int64_t Descriptor::position() const { return std::max<int64_t>(0, lseek(fd_, 0, SEEK_CUR)); }

size_t Descriptor::read_some(MutableBytes into) const {
  return retry(*this, POLLIN, [&] { return ::read(fd_, into.data(), into.size()); });
}

size_t Descriptor::read_at(int64_t offset, MutableBytes into) const {
  size_t done = 0;
  while (done < into.size()) {
    const size_t count = retry(*this, POLLIN, [&] {
      return pread(fd_, into.data() + done, into.size() - done, offset + static_cast<off_t>(done));
    });
    if (count == 0) break;
    done += count;
  }
  return done;
}

void Descriptor::write(Bytes bytes) const {
  while (!bytes.empty()) {
    bytes = bytes.subspan(
        retry(*this, POLLOUT, [&] { return ::write(fd_, bytes.data(), bytes.size()); }));
  }
}

void Descriptor::write_at(int64_t offset, Bytes bytes) const {
  while (!bytes.empty()) {
    const size_t count =
        retry(*this, POLLOUT, [&] { return pwrite(fd_, bytes.data(), bytes.size(), offset); });
    bytes = bytes.subspan(count);
    offset += static_cast<int64_t>(count);
  }
}

void Descriptor::preallocate(int64_t offset, int64_t size) const {
  fallocate(fd_, 0, offset, size);
}

void Descriptor::widen_pipe() const {
  constexpr int kUnprivilegedMaximum = 1 << 20;
  fcntl(fd_, F_SETPIPE_SZ, kUnprivilegedMaximum);
}

void Descriptor::close() {
  if (::close(std::exchange(fd_, -1)) != 0 && errno != EINTR) fail_system(name_, "write");
}

}  // namespace tensorctl
