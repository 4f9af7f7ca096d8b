// GGUF files, field by field.
#pragma once

#include "builders/data.h"

namespace tensorctl::test::gguf {

inline std::string text(const std::string& value) { return i64({std::ssize(value)}) + value; }

inline std::string pair(const std::string& key, std::uint32_t type, const std::string& value) {
  return text(key) + u32({type}) + value;
}

// `dims` are in the file's order, fastest first.
inline std::string entry(const std::string& name, const Shape& dims, std::uint32_t type,
                         std::int64_t offset) {
  return text(name) + u32({static_cast<std::uint32_t>(dims.size())}) + i64(dims) + u32({type}) +
         i64({offset});
}

inline std::string gguf_file(const std::vector<std::string>& pairs,
                             const std::vector<std::string>& entries, const std::string& data = "",
                             std::uint32_t version = 3) {
  std::string file = "GGUF" + u32({version}) + i64({std::ssize(entries), std::ssize(pairs)});
  for (const std::string& piece : pairs) file += piece;
  for (const std::string& piece : entries) file += piece;
  file.resize((file.size() + 31) / 32 * 32);
  return file + data;
}

inline constexpr std::uint32_t kInt8 = 24;

inline std::string small_file() {
  return gguf_file({pair("name", 8, text("x")), pair("list", 9, u32({2}) + i64({1}) + u16({7}))},
                   {entry("a", {3, 2}, kInt8, 0), entry("b", {32}, 2, 32)}, counting(0, 50));
}

}  // namespace tensorctl::test::gguf
