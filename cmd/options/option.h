// Options as data, each bound to the typed field that it sets.
#pragma once

#include <charconv>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorctl::cmd {

struct Option {
  std::string names;  // "-o,--output"
  std::string value;  // what the help calls its value; empty for a flag
  std::string help;
  std::function<void(const std::string& text)> store;  // called for each use, in the order typed
  bool repeats = false;
  std::vector<std::string> choices;  // the words that its value is made of, if they are few
  std::vector<std::string> excluded;
  std::string needed;

  // Its first long name, by which the next two know other options.
  std::string key() const;
  Option excludes(std::vector<std::string> keys) &&;
  Option needs(std::string key) &&;
};

struct OptionGroup {
  std::string title;
  std::vector<Option> options;
};

OptionGroup without(OptionGroup group, std::initializer_list<std::string_view> keys);

[[noreturn]] void fail_usage(const std::string& cause);
[[noreturn]] void fail_together(std::string_view key, std::string_view other);

// The position of `text` among `choices`. `key` names the option in the error.
size_t choose(std::string_view key, std::string_view text, const std::vector<std::string>& choices);

// Nothing unless all of `text` is such a number.
template <typename Number, typename... Base>
std::optional<Number> parse_number(std::string_view text, Base... base) {
  Number number = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, number, base...);
  return result.ec == std::errc() && result.ptr == end ? std::optional(number) : std::nullopt;
}

std::int64_t integer_for(std::string_view key, std::string_view text, std::int64_t lowest);

// Commas within square brackets do not split.
std::vector<std::string> split_commas(const std::string& text);

// Each of the rest binds an option to `target`, which must outlive it.

Option flag(std::string names, std::string help, bool& target);

// It may be repeated.
Option list_option(std::string names, std::string value, std::string help,
                   std::vector<std::string>& target);

template <typename Target, typename Parse>
Option parsed_option(std::string names, std::string value, std::string help, Target& target,
                     Parse parse) {
  return {std::move(names), std::move(value), std::move(help),
          [&target, parse = std::move(parse)](const std::string& text) { target = parse(text); }};
}

template <typename Target>
Option text_option(std::string names, std::string value, std::string help, Target& target) {
  return parsed_option(std::move(names), std::move(value), std::move(help), target,
                       std::identity{});
}

template <typename Target>
Option integer_option(const std::string& key, std::string value, std::string help, Target& target,
                      std::int64_t lowest) {
  return parsed_option(key, std::move(value), std::move(help), target,
                       [=](const std::string& text) { return integer_for(key, text, lowest); });
}

// The choices are in the order of the enum.
template <typename Enum, typename Target>
Option choice_option(const std::string& key, std::string value, std::string help, Target& target,
                     const std::vector<std::string>& choices) {
  Option option = parsed_option(
      key, std::move(value), std::move(help), target,
      [=](const std::string& text) { return static_cast<Enum>(choose(key, text, choices)); });
  option.choices = choices;
  return option;
}

}  // namespace tensorctl::cmd
