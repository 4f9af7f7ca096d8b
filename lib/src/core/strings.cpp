#include "core/strings.h"

#include <algorithm>
#include <numeric>

#include "tensorctl/text.h"

namespace tensorctl {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string_view trim(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = text.find(separator); end != text.npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::int64_t value = 0;
  return reads_as(text, value) ? std::optional(value) : std::nullopt;
}

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 200;
  return "'" + std::string(first_bytes(text, kLongest)) + (text.size() > kLongest ? "...'" : "'");
}

std::string join_choices(const std::vector<std::string>& words) {
  std::string text;
  for (size_t i = 0; i < words.size(); ++i) {
    if (i > 0) text += i + 1 == words.size() ? " or " : ", ";
    text += words[i];
  }
  return text;
}

std::string first_of(const std::vector<std::string>& words, std::size_t most) {
  std::string text;
  for (size_t i = 0; i < std::min(most, words.size()); ++i) text += (i > 0 ? ", " : "") + words[i];
  return words.size() > most ? text + " and " + std::to_string(words.size() - most) + " more"
                             : text;
}

std::string nearest_word(std::string_view word, const std::vector<std::string>& choices) {
  const auto distance = [&](const std::string& choice) {
    return word.size() > 3 && choice.starts_with(word) ? 1 : edit_distance(word, choice);
  };
  const auto best = std::ranges::min_element(choices, {}, distance);
  return best != choices.end() && distance(*best) <= std::max<size_t>(2, word.size() / 3) ? *best
                                                                                          : "";
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  a = a.substr(0, 128);
  b = b.substr(0, 128);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t substituted = diagonal + (letter == b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({substituted, row[j] + 1, diagonal + 1});
    }
  }
  return row.back();
}

}  // namespace tensorctl
