#include "ops/names/patterns.h"

#include <algorithm>

#include "core/fail.h"
#include "core/limits.h"
#include "core/strings.h"

namespace tensorctl {
namespace {

[[noreturn]] void fail_too_many_names() {
  fail(ErrorKind::kLimit, "the braces list more names than the limit of {}", kMaxExpansions);
}

std::vector<std::string> numbers_in(std::string_view range) {
  const std::vector<std::string_view> words = split(range, '.');  // FROM..TO, and perhaps ..STEP
  if ((words.size() != 3 && words.size() != 5) || !words[1].empty()) return {};
  const std::string_view from = words[0];
  const std::string_view to = words[2];
  uint32_t first = 0;
  uint32_t last = 0;
  uint32_t step = 1;
  if (!reads_as(from, first) || !reads_as(to, last) ||
      (words.size() == 5 && (!words[3].empty() || !reads_as(words[4], step) || step == 0)))
    return {};
  const uint32_t steps = (std::max(first, last) - std::min(first, last)) / step;
  if (steps >= kMaxExpansions) fail_too_many_names();
  const auto is_padded = [](std::string_view text) { return text.size() > 1 && text[0] == '0'; };
  const size_t width = is_padded(from) || is_padded(to) ? std::max(from.size(), to.size()) : 1;
  std::vector<std::string> numbers;
  for (uint32_t i = 0; i <= steps; ++i)
    numbers.push_back(
        fmt::format("{:0{}}", first < last ? first + i * step : first - i * step, width));
  return numbers;
}

// The choices in the braces that open at `open`, and where they close. No choices if they are text.
std::pair<std::vector<std::string>, size_t> choices_at(const std::string& pattern, size_t open) {
  std::vector<std::string> choices(1);
  int depth = 0;
  for (size_t at = open + 1; at < pattern.size(); ++at) {
    const char c = pattern[at];
    if (depth == 0 && c == '}') return {choices.size() > 1 ? choices : numbers_in(choices[0]), at};
    depth += c == '{' ? 1 : c == '}' ? -1 : 0;
    if (depth == 0 && c == ',') {
      choices.emplace_back();
    } else {
      choices.back() += c;
    }
  }
  return {};
}

}  // namespace

std::vector<std::string> expand_braces(std::string_view pattern) {
  if (pattern.find('{') == pattern.npos || pattern.size() > kMaxNameBytes)
    return {std::string(pattern)};
  std::vector<std::string> done;
  // Each with where its next braces may open. The last comes first.
  std::vector<std::pair<std::string, size_t>> waiting = {{std::string(pattern), 0}};
  while (!waiting.empty()) {
    auto [text, from] = std::move(waiting.back());
    waiting.pop_back();
    const size_t open = text.find('{', from);
    if (open == text.npos) {
      done.push_back(std::move(text));
      continue;
    }
    const auto [choices, close] = choices_at(text, open);
    if (choices.empty() || (open > 0 && text[open - 1] == '\\')) {
      waiting.emplace_back(text, open + 1);
      continue;
    }
    if (done.size() + waiting.size() + choices.size() > kMaxExpansions) fail_too_many_names();
    for (size_t i = choices.size(); i-- > 0;)
      waiting.emplace_back(text.substr(0, open) + choices[i] + text.substr(close + 1), open);
  }
  return done;
}

std::optional<Captures> match_stars(std::string_view pattern, std::string_view name) {
  const size_t first = pattern.find('*');
  if (first == pattern.npos) return pattern == name ? std::optional(Captures{}) : std::nullopt;
  const size_t last = pattern.rfind('*');
  const std::string_view end = pattern.substr(last + 1);
  if (name.size() < first + end.size() || !name.ends_with(end) ||
      !name.starts_with(pattern.substr(0, first)))
    return {};
  name = name.substr(first, name.size() - first - end.size());
  Captures captures;
  for (size_t star = first; star < last; star = pattern.find('*', star + 1)) {
    const std::string_view text = pattern.substr(star + 1, pattern.find('*', star + 1) - star - 1);
    const size_t at = name.find(text);
    if (at == name.npos) return {};
    captures.emplace_back(name.substr(0, at));
    name.remove_prefix(at + text.size());
  }
  captures.emplace_back(name);
  return captures;
}

std::string fill_stars(std::string_view pattern, const Captures& captures) {
  std::string name;
  auto next = captures.begin();
  for (const char c : pattern) c == '*' ? name += * next++ : name += c;
  return name;
}

}  // namespace tensorctl
