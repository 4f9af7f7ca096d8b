#include "options/option.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "tensorctl/error.h"

namespace tensorctl::cmd {

std::string Option::key() const { return split_commas(names.substr(names.find("--")))[0]; }

Option Option::excludes(std::vector<std::string> keys) && {
  excluded = std::move(keys);
  return std::move(*this);
}

Option Option::needs(std::string key) && {
  needed = std::move(key);
  return std::move(*this);
}

void fail_usage(const std::string& cause) { throw Error(ErrorKind::kUsage, cause); }

void fail_together(std::string_view key, std::string_view other) {
  fail_usage(fmt::format("{} and {} do not go together; leave one out", key, other));
}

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

std::int64_t integer_for(std::string_view key, std::string_view text, std::int64_t lowest) {
  const bool is_hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  const std::optional<std::int64_t> number = is_hexadecimal
                                                 ? parse_number<std::int64_t>(text.substr(2), 16)
                                                 : parse_number<std::int64_t>(text);
  if (!number) fail_usage(fmt::format("{} takes an integer, not '{}'", key, text));
  if (*number < lowest) {
    fail_usage(fmt::format("{} must be at least {}, not {}", key, lowest, *number));
  }
  return *number;
}

OptionGroup without(OptionGroup group, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys)
    std::erase_if(group.options, [&](const Option& option) { return option.key() == key; });
  return group;
}

Option flag(std::string names, std::string help, bool& target) {
  return {std::move(names), "", std::move(help), [&target](const std::string&) { target = true; }};
}

Option list_option(std::string names, std::string value, std::string help,
                   std::vector<std::string>& target) {
  return {std::move(names), std::move(value), std::move(help),
          [&target](const std::string& text) { target.push_back(text); }, true};
}

}  // namespace tensorctl::cmd
