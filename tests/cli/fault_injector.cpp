// Loaded into tensorctl with LD_PRELOAD, this stands between it and the kernel, and makes things go
// wrong as the environment says. Standard error never fails.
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
//   FAULT_LINGER  a thread pauses after it has written to standard error
//   FAULT_INODES  a file has another inode number whenever it is asked for
//   FAULT_CPUS    the machine has this many CPUs
//   FAULT_ROOT    the files about cgroups are below this folder
//   FAULT_THREADS the process aborts if it has more threads than this while it reads
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdio>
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

const char* rerooted(const char* path) {
  const char* root = std::getenv("FAULT_ROOT");
  if (root == nullptr || std::strstr(path, "/cgroup") == nullptr) return path;
  static std::array<char, 4096> moved;
  std::snprintf(moved.data(), moved.size(), "%s%s", root, path);
  return moved.data();
}

void count_threads() {
  if (number("FAULT_THREADS") == 0) return;
  struct stat tasks {};
  syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0);
  if (static_cast<long>(tasks.st_nlink) - 2 > number("FAULT_THREADS")) std::abort();
}

long transfer(const char* name, long call, int fd, const void* bytes, size_t size, off_t offset) {
  if (fd == STDERR_FILENO) {
    const long written = syscall(call, fd, bytes, size, offset);
    if (number("FAULT_LINGER") != 0) usleep(300'000);
    return written;
  }
  count_threads();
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
long injected_stat(const char* path, struct stat* status) asm("stat");
long injected_fstat(int fd, struct stat* status) asm("fstat");
long injected_affinity(pid_t process, size_t size, cpu_set_t* cpus) asm("sched_getaffinity");

long injected_stat(const char* path, struct stat* status) {
  return syscall(SYS_newfstatat, AT_FDCWD, rerooted(path), status, 0);
}

long injected_fstat(int fd, struct stat* status) {
  static std::atomic<ino_t> serial = 0;
  const long result = syscall(SYS_fstat, fd, status);
  if (number("FAULT_INODES") != 0) status->st_ino = ++serial;
  return result;
}

long injected_affinity(pid_t process, size_t size, cpu_set_t* cpus) {
  std::memset(cpus, 0, size);
  if (syscall(SYS_sched_getaffinity, process, size, cpus) < 0) return -1;
  for (long cpu = 0; cpu < number("FAULT_CPUS"); ++cpu) CPU_SET_S(cpu, size, cpus);
  return 0;
}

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
  return (flags & MAP_ANONYMOUS) == 0 ? intercept(" mmap ", call) : call();
}

long injected_open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const bool unnamed = (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = unnamed || (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  if (unnamed && number("FAULT_PLAIN") != 0) return failure(EOPNOTSUPP);
  if (number("FAULT_FLAKY") != 0 && mode == 0 && transfers++ % 2 == 0) return failure(EINTR);
  return intercept(" open ",
                   [&] { return syscall(SYS_openat, AT_FDCWD, rerooted(path), flags, mode); });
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
