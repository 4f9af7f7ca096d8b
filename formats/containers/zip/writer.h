// Writing zip archives from front to back, so that they can go to a pipe. Stored data is aligned
// to 64 bytes, for readers that map it.
#pragma once

#include "pipeline/writing.h"

namespace tensorctl {

class ZipWriter {
 public:
  ZipWriter(Sink& sink, const Context& context) : sink_(sink), context_(context) {}

  void add(const std::string& name, std::string_view content);

  struct Heading {
    std::string name;
    std::string prefix;  // goes before the payload, within the member
  };
  // A member for each tensor, deflated if there is a `level`.
  void add(std::span<const Tensor> tensors, const std::function<Heading(size_t index)>& heading,
           std::optional<int> level);

  void finish();

 private:
  struct Member {
    std::string name;
    bool deflated = false;
    int64_t size = 0;
    int64_t header_offset = 0;
    int64_t data_offset = 0;

    bool is_large() const;
  };

  void begin(std::string name, int64_t size, bool deflated);
  void end(uint32_t crc);

  Sink& sink_;
  const Context& context_;
  Member member_;
  std::string directory_;
  int64_t count_ = 0;
};

}  // namespace tensorctl
