// Where a command's result goes. A file appears whole or not at all. A stream never gets its last
// byte before commit(), so a failure here cannot look like a whole input downstream.
#pragma once

#include <memory>

#include "core/checked.h"
#include "core/message.h"
#include "core/sink.h"
#include "os/descriptor.h"

namespace tensorctl {

class PendingFile;
class Transaction;

class Output final : public Sink {
 public:
  // "-" is standard output. Devices and FIFOs are written directly, as streams.
  Output(const std::string& path, bool force);
  explicit Output(std::unique_ptr<PendingFile> file);
  ~Output() override;

  // Throws where the constructor would refuse an existing path, but creates nothing.
  static void check_path(const std::string& path, bool force);
  static bool is_stream(const std::string& path);
  // For binary data. `remedy` says what to do instead.
  static void refuse_terminal(const std::string& path, const Message& remedy);

  using Sink::write;
  void write(Bytes bytes) override;
  int64_t position() const override { return flushed_ + std::ssize(buffer_); }
  void expect(int64_t size) override { expected_end_ = checked_add(position(), size); }
  bool can_seek() const override { return file_ != nullptr; }
  void reserve(int64_t size) override;
  void write_at(int64_t offset, Bytes bytes) override;

  // With a transaction, a file is only handed over to that.
  void commit(Transaction* transaction = nullptr);
  // In place of commit(), for a file that the caller will publish.
  std::unique_ptr<PendingFile> release();

 private:
  void flush();
  void send(Bytes bytes);

  std::unique_ptr<PendingFile> file_;
  Descriptor stream_;
  std::string buffer_;  // small writes, and a stream's last byte
  int64_t flushed_ = 0;
  int64_t expected_end_ = 0;
  int64_t allocated_end_ = 0;
};

}  // namespace tensorctl
