// Loaded into tensorctl with LD_PRELOAD, this stands between it and the kernel, and makes things go
// wrong as the environment says. Standard error is left alone.
//
//   FAULT_CALLS   the calls that count, between spaces: " write fsync "
//   FAULT_AT      which of them meets the fault, from 1. The process then exits with 99 if it ends
//                 before that one.
//   FAULT_ERRNO   it fails with this number
//   FAULT_SIGNAL  the process gets this signal just before it
//   FAULT_SHRINK  this file is cut to 100 bytes just after it
//   FAULT_FLAKY   reads and writes move a few bytes at most, and every other one meets EINTR
//   FAULT_PLAIN   the filesystem has no O_TMPFILE; if "2", no hard links either
//   FAULT_MORTAL  root loses its right to ignore permissions
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdlib>
#include <cstring>

namespace {

std::atomic<long> calls = 0;
std::atomic<long> transfers = 0;

long number(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr ? 0 : std::strtol(text, nullptr, 10);
}

long failure(long code) {
  errno = static_cast<int>(code);
  return -1;
}

// `name` has a space at either end.
template <typename Call>
long intercept(const char* name, const Call& call) {
  const char* counted = std::getenv("FAULT_CALLS");
  if (counted == nullptr || std::strstr(counted, name) == nullptr || ++calls != number("FAULT_AT"))
    return call();
  if (const long code = number("FAULT_ERRNO")) return failure(code);
  if (const long signal = number("FAULT_SIGNAL")) kill(getpid(), static_cast<int>(signal));
  const long result = call();
  if (const char* path = std::getenv("FAULT_SHRINK"); path != nullptr && truncate(path, 100) != 0)
    std::abort();
  return result;
}

long transfer(const char* name, long call, int fd, const void* bytes, size_t size, off_t offset) {
  if (fd == STDERR_FILENO) return syscall(call, fd, bytes, size, offset);
  if (number("FAULT_FLAKY") != 0) {
    const long turn = transfers++;
    if (turn % 2 == 0) return failure(EINTR);
    size = std::min<size_t>(size, 1 + turn * 37 % 1000);
  }
  return intercept(name, [&] { return syscall(call, fd, bytes, size, offset); });
}

[[gnu::constructor]] void start() {
  if (number("FAULT_MORTAL") == 0) return;
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> none{};
  if (syscall(SYS_capset, &header, none.data()) != 0) std::abort();
}

[[gnu::destructor]] void finish() {
  if (calls < number("FAULT_AT")) _exit(99);
}

}  // namespace

// Each takes the place of the C library's function that its label names.
long injected_read(int fd, void* bytes, size_t size) asm("read");
long injected_pread(int fd, void* bytes, size_t size, off_t offset) asm("pread");
long injected_write(int fd, const void* bytes, size_t size) asm("write");
long injected_pwrite(int fd, const void* bytes, size_t size, off_t offset) asm("pwrite");
long injected_mmap(void* at, size_t size, int access, int flags, int fd, off_t offset) asm("mmap");
long injected_open(const char* path, int flags, ...) asm("open");
long injected_close(int fd) asm("close");
long injected_fsync(int fd) asm("fsync");
long injected_mkdir(const char* path, mode_t mode) asm("mkdir");
long injected_rename(const char* from, const char* to) asm("rename");
long injected_link(const char* from, const char* to) asm("link");
long injected_linkat(int from_folder, const char* from, int to_folder, const char* to,
                     int flags) asm("linkat");

long injected_read(int fd, void* bytes, size_t size) {
  return transfer(" read ", SYS_read, fd, bytes, size, 0);
}

long injected_pread(int fd, void* bytes, size_t size, off_t offset) {
  return transfer(" read ", SYS_pread64, fd, bytes, size, offset);
}

long injected_write(int fd, const void* bytes, size_t size) {
  return transfer(" write ", SYS_write, fd, bytes, size, 0);
}

long injected_pwrite(int fd, const void* bytes, size_t size, off_t offset) {
  return transfer(" write ", SYS_pwrite64, fd, bytes, size, offset);
}

long injected_mmap(void* at, size_t size, int access, int flags, int fd, off_t offset) {
  const auto call = [&] { return syscall(SYS_mmap, at, size, access, flags, fd, offset); };
  return (flags & MAP_SHARED) != 0 ? intercept(" mmap ", call) : call();
}

long injected_open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const bool unnamed = (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = unnamed || (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  if (unnamed && number("FAULT_PLAIN") != 0) return failure(EOPNOTSUPP);
  if (number("FAULT_FLAKY") != 0 && mode == 0 && transfers++ % 2 == 0) return failure(EINTR);
  return intercept(" open ", [&] { return syscall(SYS_openat, AT_FDCWD, path, flags, mode); });
}

// Only a file that was written can fail here, and as on Linux it is closed all the same.
long injected_close(int fd) {
  const bool written = (fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY;
  const long result = syscall(SYS_close, fd);
  return written ? intercept(" close ", [&] { return result; }) : result;
}

long injected_fsync(int fd) {
  return intercept(" fsync ", [&] { return syscall(SYS_fsync, fd); });
}

long injected_mkdir(const char* path, mode_t mode) {
  return intercept(" name ", [&] { return syscall(SYS_mkdirat, AT_FDCWD, path, mode); });
}

long injected_rename(const char* from, const char* to) {
  return intercept(" name ",
                   [&] { return syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0); });
}

long injected_linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  if (number("FAULT_PLAIN") == 2) return failure(EPERM);
  return intercept(" name ",
                   [&] { return syscall(SYS_linkat, from_folder, from, to_folder, to, flags); });
}

long injected_link(const char* from, const char* to) {
  return injected_linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}
