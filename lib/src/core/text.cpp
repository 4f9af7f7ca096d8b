#include "tensorctl/text.h"

#include <fmt/core.h>

#include <array>

#include "core/strings.h"
#include "core/utf8.h"

namespace tensorctl {
namespace {

// C0 controls, DEL, and the C1 controls, which terminals also obey.
bool is_control(int32_t code) { return code < 0x20 || (code >= 0x7f && code < 0xa0); }

// Unicode's Bidi_Control characters, and its separators of lines and paragraphs.
bool moves_text(int32_t code) {
  return code == 0x61c || code == 0x200e || code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

// The letter after the backslash, for the controls that have one.
char escape_letter(char c, std::string_view letters) {
  const size_t at = std::string_view("\n\t\r\b\f").substr(0, letters.size()).find(c);
  return at == std::string_view::npos ? '\0' : letters[at];
}

std::string_view take_digits(std::string_view& text) {
  size_t end = 0;
  while (end < text.size() && is_digit(text[end])) ++end;
  std::string_view digits = text.substr(0, end);
  text.remove_prefix(end);
  while (digits.size() > 1 && digits[0] == '0') digits.remove_prefix(1);
  return digits;
}

std::string quoted_json(std::string_view text, bool safe_for_terminals) {
  std::string out = "\"";
  out.reserve(text.size() + 2);
  while (!text.empty()) {
    const Character next = take_character(text);
    const int32_t code = next.code;
    if (!next.is_valid()) {
      out += fmt::format("\\\\x{:02x}", static_cast<unsigned char>(next.bytes[0]));
    } else if (code < 0x20 || (safe_for_terminals && (is_control(code) || moves_text(code)))) {
      const char letter = escape_letter(next.bytes[0], "ntrbf");
      out += letter != '\0' ? std::string{'\\', letter} : fmt::format("\\u{:04x}", code);
    } else {
      if (code == '"' || code == '\\') out += '\\';
      out += next.bytes;
    }
  }
  return out + '"';
}

}  // namespace

std::string printable(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    if (const Character next = first_character(text); next.is_valid() && !is_control(next.code)) {
      if (moves_text(next.code)) {
        out += fmt::format("\\u{:04x}", next.code);
      } else {
        out += next.bytes;
      }
      text.remove_prefix(next.bytes.size());
      continue;
    }
    const char letter = escape_letter(text[0], "ntr");
    out += letter != '\0' ? std::string{'\\', letter}
                          : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(1);
  }
  return out;
}

std::string_view first_bytes(std::string_view text, std::size_t count) {
  size_t end = 0;
  while (end < text.size()) {
    const size_t next = end + first_character(text.substr(end)).bytes.size();
    if (next > count) break;
    end = next;
  }
  return text.substr(0, end);
}

std::string printable_cell(std::string_view text) {
  if (text.find_first_of("=+-@\"") != 0) return printable(text);
  return fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0])) + printable(text.substr(1));
}

std::string json_string(std::string_view text) { return quoted_json(text, true); }

std::string stored_json_string(std::string_view text) { return quoted_json(text, false); }

std::string human_bytes(std::int64_t bytes) {
  constexpr std::array<std::string_view, 6> kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double size = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1023.95; ++unit) size /= 1024;
  return fmt::format("{:.1f} {}", size, kUnits.at(unit));
}

std::string_view without_utf8_mark(std::string_view text) {
  return text.substr(text.starts_with(kUtf8Mark) ? kUtf8Mark.size() : 0);
}

std::string with_commas(std::int64_t count) {
  std::string digits = std::to_string(count);
  const size_t sign = count < 0 ? 1 : 0;
  for (size_t at = digits.size(); at > sign + 3; at -= 3) digits.insert(at - 3, ",");
  return digits;
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
}

bool natural_less(std::string_view a, std::string_view b) {
  const bool plainly_less = a < b;  // settles ties such as "01" and "1"
  while (!a.empty() && !b.empty()) {
    if (is_digit(a[0]) && is_digit(b[0])) {
      const std::string_view x = take_digits(a);
      const std::string_view y = take_digits(b);
      if (x != y) return x.size() != y.size() ? x.size() < y.size() : x < y;
    } else if (a[0] != b[0]) {
      return static_cast<unsigned char>(a[0]) < static_cast<unsigned char>(b[0]);
    } else {
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  return a.empty() && b.empty() ? plainly_less : a.empty();
}

}  // namespace tensorctl
