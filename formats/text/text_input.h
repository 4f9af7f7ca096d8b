// A source as UTF-8, whatever it was saved as, through a window that moves from front to back.
#pragma once

#include "core/fail.h"
#include "store/source.h"

namespace tensorctl {

// Both count from 1. A table's columns are cells, and JSON's are bytes.
struct Place {
  int64_t line = 0;
  int64_t column = 0;
};

template <typename... Args>
[[noreturn]] void fail_at(Place place, fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::kBadInput, "line {}, column {}: {}", place.line, place.column,
       fmt::format(format, std::forward<Args>(args)...));
}

// Every line ends in '\n' alone, and there is no byte order mark.
class TextInput {
 public:
  explicit TextInput(Source& source);

  // Valid until extend().
  std::string_view window() const { return {text_.data() + used_, text_.size() - used_}; }
  void consume(size_t count) { used_ += count; }
  // Adds to the end of the window. False at the end of the input.
  bool extend();

 private:
  uint32_t unit_at(std::string_view bytes, size_t offset) const;
  size_t append_wide(std::string_view bytes);
  void unify_line_ends(size_t from);

  Source& source_;
  size_t unit_bytes_ = 1;  // 2 for UTF-16, 4 for UTF-32
  bool big_endian_ = false;
  bool after_return_ = false;
  std::string text_;
  size_t used_ = 0;
};

}  // namespace tensorctl
