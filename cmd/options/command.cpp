#include "options/command.h"

#include <fmt/format.h>

#include <algorithm>

#include "tensorctl/error.h"

namespace tensorctl::cmd {

void fail_usage(const std::string& cause) { throw Error(ErrorKind::kUsage, cause); }

size_t choose(std::string_view key, std::string_view text,
              const std::vector<std::string>& choices) {
  const auto found = std::find(choices.begin(), choices.end(), text);
  if (found == choices.end()) {
    fail_usage(fmt::format("{} takes one of {}, not '{}'", key, fmt::join(choices, ", "), text));
  }
  return found - choices.begin();
}

std::vector<std::string> split_commas(const std::string& text) {
  std::vector<std::string> items(1);
  for (const char c : text) {
    if (c == ',' && (!items.back().starts_with('[') || items.back().ends_with(']'))) {
      items.emplace_back();
    } else {
      items.back() += c;
    }
  }
  return items;
}

std::optional<std::string> Arguments::value(std::string_view key) const {
  for (const auto& [name, text] : options) {
    if (name == key) return text;
  }
  return {};
}

std::vector<std::string> Arguments::values(std::string_view key) const {
  std::vector<std::string> found;
  for (const auto& [name, text] : options) {
    if (name == key) found.push_back(text);
  }
  return found;
}

std::optional<std::int64_t> Arguments::integer(std::string_view key, std::int64_t lowest) const {
  const std::optional<std::string> text = value(key);
  if (!text) return {};
  const std::optional<std::int64_t> number = parse_number<std::int64_t>(*text);
  if (!number) fail_usage(fmt::format("{} takes an integer, not '{}'", key, *text));
  if (*number < lowest) {
    fail_usage(fmt::format("{} must be at least {}, not {}", key, lowest, *number));
  }
  return number;
}

std::optional<size_t> Arguments::choice(const Option& option) const {
  const std::optional<std::string> text = value(option.names);
  if (!text) return {};
  return choose(option.names, *text, option.choices);
}

void Arguments::forbid_with(std::string_view key,
                            const std::vector<std::string_view>& others) const {
  for (const std::string_view other : others) {
    if (has(key) && has(other)) {
      fail_usage(fmt::format("{} and {} do not go together; leave one out", key, other));
    }
  }
}

}  // namespace tensorctl::cmd
