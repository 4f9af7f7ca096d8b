// Checkpoints in the legacy container, opcode by opcode.
#pragma once

#include "builders/data.h"

namespace tensorctl::test::torch {

inline std::string text(const std::string& value) {
  return "X" + u32({static_cast<std::uint32_t>(value.size())}) + value;
}

inline std::string tuple(const Shape& values) {
  std::string opcodes = "(";
  for (const std::int64_t value : values) opcodes += "\x8a\x08" + i64({value});
  return opcodes + "t";
}

// A view of the one storage, which holds the bytes 0 to 5.
inline std::string view_of(char offset, const Shape& shape, const Shape& strides) {
  return "ctorch._utils\n_rebuild_tensor\n((" + text("storage") + "ctorch\nByteStorage\n" +
         text("k") + text("cuda:1") + "K\x06NtQK" + offset + tuple(shape) + tuple(strides) + "tR";
}

inline std::string checkpoint(const std::string& object) {
  const bool has_storage = object.find("ByteStorage") != std::string::npos;
  return "L119547037146038801333356L\n.K\x01.}." + object + ".]" +
         (has_storage ? text("k") + "a." + i64({6}) + counting(0, 6) : ".");
}

}  // namespace tensorctl::test::torch
