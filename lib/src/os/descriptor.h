// An open file descriptor, and the system calls on it with EINTR and short counts handled.
#pragma once

#include <sys/stat.h>

#include <string>
#include <utility>

#include "core/bytes.h"

namespace tensorctl {

// Throws "cannot ACTION: " and errno's text, with a remedy where one is known.
[[noreturn]] void fail_system(const std::string& file, std::string_view action);

class Descriptor {
 public:
  Descriptor() = default;
  // `name` is for errors.
  Descriptor(int fd, std::string name) : fd_(fd), name_(std::move(name)) {}
  Descriptor(Descriptor&& other) noexcept
      : fd_(std::exchange(other.fd_, -1)), name_(std::move(other.name_)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  static Descriptor open_for_reading(const std::string& path);
  // A copy of one of the process's standard streams, so closing it leaves the original open.
  static Descriptor duplicate(int fd, const std::string& name);

  int get() const { return fd_; }
  const std::string& name() const { return name_; }
  struct stat status() const;
  // Where read_some() goes on; 0 if it cannot seek.
  int64_t position() const;

  // Returns 0 only at the end.
  size_t read_some(MutableBytes into) const;
  // Returns fewer bytes than asked for only at the end.
  size_t read_at(int64_t offset, MutableBytes into) const;
  void write(Bytes bytes) const;
  void write_at(int64_t offset, Bytes bytes) const;
  // Allocates disk space ahead, which makes scattered writes cheaper. It is only a hint.
  void preallocate(int64_t offset, int64_t size) const;
  // Asks a pipe for a larger buffer, which saves context switches. Harmless on anything else.
  void widen_pipe() const;
  // Unlike the destructor, reports a write that failed late.
  void close();

 private:
  int fd_ = -1;
  std::string name_;
};

}  // namespace tensorctl
