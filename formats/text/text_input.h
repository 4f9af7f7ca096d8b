// A source as UTF-8, through a window that moves from front to back. UTF-16 and UTF-32 are known by
// their byte order marks.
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
  throw error_with(ErrorKind::kBadInput, say("line {}, column {}: ", place.line, place.column) +
                                             say(format, std::forward<Args>(args)...));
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
  // Returns how many of the bytes it has used.
  size_t append_converted(std::string_view bytes);
  void unify_line_ends(size_t from);

  Source& source_;
  const char* encoding_ = "UTF-8";
  std::shared_ptr<void> converter_;  // iconv's; null for UTF-8
  bool after_return_ = false;
  std::string text_;
  size_t used_ = 0;
};

}  // namespace tensorctl
