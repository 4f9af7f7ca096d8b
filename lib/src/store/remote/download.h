// Transfers that run side by side. There is no thread for them: whoever waits for one drives all.
#pragma once

#include "store/remote/transfer.h"

namespace tensorctl {

// It starts at once, or when a connection is free, and is given up when it is destroyed. The
// functions wait, and any thread may call them.
class Download {
 public:
  Download(std::shared_ptr<Resource> resource, const Request& request);

  // Once it is known what the body is. Throws if no reply came, but not for a refusal.
  Reply reply() const;
  bool is_stream() const;
  std::optional<int64_t> size_of_file() const;
  // Throws for a refusal too, as the rest do.
  void require_success() const;

  // Of a range.
  const std::string& bytes() const;

  // Of a stream. Returns 0 only at its end.
  size_t read_some(MutableBytes into) const;
  // All of a stream, within the limit on headers.
  std::string text() const;

 private:
  std::shared_ptr<Transfer> transfer_;
};

}  // namespace tensorctl
