// Writing pickles. It uses protocol 2, and only opcodes that torch's restricted loader knows.
#pragma once

#include <unordered_map>

#include "core/bytes.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

inline bool is_float4(const DType& dtype) { return dtype.name() == "float4_e2m1fn"; }

class Pickler {
 public:
  void raw(std::string_view opcodes) { bytes_ += opcodes; }
  template <typename Number>
  void operand(Number value) {
    append_number(bytes_, value);
  }

  void text(std::string_view text);
  void integer(int64_t value);
  void real(double value);
  void global(std::string_view module, std::string_view name);

  // All of the storage with that number, in the tensor's layout, which is not blocked.
  void tensor(const Tensor& tensor, size_t storage, bool requires_grad = false);

  // Puts the value on top of the stack into the memo, and returns its index there.
  uint32_t remember();
  void recall(uint32_t index);

  const std::string& bytes() const { return bytes_; }

 private:
  void tuple(const Shape& values);
  void memo_opcode(char narrow, char wide, uint32_t index);

  std::string bytes_;
  std::unordered_map<std::string, uint32_t> globals_;  // their places in the memo
  uint32_t remembered_ = 0;
};

}  // namespace tensorctl
