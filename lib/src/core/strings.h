// Small string helpers for parsers and messages.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorctl {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

std::string lower_case(std::string_view text);
std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

// Whether all of `text` is a T, within its range.
template <typename T>
bool reads_as(std::string_view text, T& value) {
  if (text.size() > 1 && text[0] == '+' && text[1] != '-') text.remove_prefix(1);
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value);
  return result.ec == std::errc() && result.ptr == end;
}

// The whole text as a decimal integer, with an optional sign.
std::optional<std::int64_t> parse_integer(std::string_view text);

// In single quotes for a message, and cut short if it is very long.
std::string quote(std::string_view text);

// As json_string, but with only the escapes that JSON demands, as other writers of files have it.
std::string stored_json_string(std::string_view text);

// "a, b or c".
std::string join_choices(const std::vector<std::string>& words);

// "a, b and 7 more", if there are more than `most`.
std::string first_of(const std::vector<std::string>& words, std::size_t most);

// Insertions, deletions and substitutions, over the first 128 bytes of each.
std::size_t edit_distance(std::string_view a, std::string_view b);

}  // namespace tensorctl
