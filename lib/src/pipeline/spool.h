// Setting bytes aside: in memory while they are few, else in an unlinked file in TMPDIR or
// /var/tmp.
#pragma once

#include "os/local_file.h"
#include "pipeline/writing.h"

namespace tensorctl {

// Holds any number of pieces, which share one temporary file.
class Spool final : public Sink {
 public:
  using Sink::write;
  void write(Bytes bytes) override;
  int64_t position() const override { return size_; }
  bool can_seek() const override { return true; }
  void expect(int64_t size) override;
  void reserve(int64_t size) override;
  void write_at(int64_t offset, Bytes bytes) override;

  // Ends the current piece and starts another at position 0. The payload can be mapped, and is
  // then aligned for any number.
  PayloadPtr finish();

  // As finish(), for the only piece, but always as a file that holds just that.
  std::shared_ptr<const File> finish_as_file();

 private:
  void move_to_file();

  std::vector<uint8_t> memory_;  // the piece, unless it is in the file
  std::shared_ptr<const LocalFile> file_;
  bool in_file_ = false;
  int64_t start_ = 0;  // of the piece in the file
  int64_t size_ = 0;
};

// Reads the payload now, and returns a copy that can be read often and mapped.
PayloadPtr spooled(const Context& context, PayloadPtr payload);

// The whole payload at an address: in place where it is stored as it is, else spooled.
Mapping addressable(const Context& context, const PayloadPtr& payload, Verify verify);

// Payload::describe for a payload that addressable() will be given.
void describe_addressable(const Payload& payload, std::vector<std::string>& steps);

// The same bytes. A payload that is slow to read in order is spooled by tiles when it is opened.
PayloadPtr quick_in_order(PayloadPtr payload);

}  // namespace tensorctl
