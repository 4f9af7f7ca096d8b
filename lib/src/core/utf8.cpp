#include "core/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "tensorctl/text.h"

namespace tensorctl {

Character first_character(std::string_view text) {
  int32_t code = -1;
  const auto length =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  return {text.substr(0, std::max<std::ptrdiff_t>(length, 1)), code};
}

Character take_character(std::string_view& text) {
  const Character first = first_character(text);
  text.remove_prefix(first.bytes.size());
  return first;
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (!take_character(text).is_valid()) return false;
  }
  return true;
}

std::string latin1_to_utf8(std::string_view text) {
  std::string out;
  std::array<uint8_t, 4> bytes{};
  for (const char c : text) {
    out.append(bytes.data(),
               bytes.data() + utf8proc_encode_char(static_cast<uint8_t>(c), bytes.data()));
  }
  return out;
}

std::optional<std::string> utf8_to_latin1(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const Character next = take_character(text);
    if (!next.is_valid() || next.code > 0xff) return {};
    out += static_cast<char>(next.code);
  }
  return out;
}

std::size_t display_width(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) width += utf8proc_charwidth(take_character(text).code);
  return width;
}

std::string shortened(std::string_view text, std::size_t width) {
  size_t rest = display_width(text);
  if (rest <= width) return std::string(text);
  std::string head;
  while (display_width(head) + display_width(first_character(text).bytes) <= width / 3) {
    head += take_character(text).bytes;
  }
  rest -= display_width(head);
  head += "…";
  const size_t room = width - std::min(width, display_width(head));
  while (rest > room) rest -= display_width(take_character(text).bytes);
  return head.append(text);
}

}  // namespace tensorctl
