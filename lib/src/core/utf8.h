// UTF-8, in text that may also hold other bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tensorctl {

struct Character {
  std::string_view bytes;  // one byte if it is not valid
  int32_t code = -1;

  bool is_valid() const { return code >= 0; }
};

// `text` is not empty.
Character first_character(std::string_view text);
// The same, and removes it.
Character take_character(std::string_view& text);

bool is_utf8(std::string_view text);
std::string latin1_to_utf8(std::string_view text);
// Nothing if a character is beyond Latin-1.
std::optional<std::string> utf8_to_latin1(std::string_view text);

}  // namespace tensorctl
