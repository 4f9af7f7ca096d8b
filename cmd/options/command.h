// Subcommands as data. Only parse.cpp knows the command-line library, which is slow to compile.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tensorctl::cmd {

inline constexpr int kDone = 0;
inline constexpr int kAnswerIsNo = 1;
inline constexpr int kTrouble = 2;

struct Option {
  std::string names;  // "-o,--output"; the first long name is its key in Arguments
  std::string value;  // what the help calls its value; empty for a flag
  std::string help;
  bool repeats = false;
  std::vector<std::string> choices;  // the words that its value is made of, if they are few
};

struct OptionGroup {
  std::string title;
  std::vector<Option> options;
};

// What the user typed, in order.
struct Arguments {
  std::vector<std::pair<std::string, std::string>> options;  // key and value
  std::vector<std::string> operands;

  bool has(std::string_view key) const { return value(key).has_value(); }
  std::optional<std::string> value(std::string_view key) const;
  std::vector<std::string> values(std::string_view key) const;
  std::optional<std::int64_t> integer(std::string_view key, std::int64_t lowest) const;
  // The position of the value among the option's choices.
  std::optional<size_t> choice(const Option& option) const;
  // Throws if `key` is given together with one of the others.
  void forbid_with(std::string_view key, const std::vector<std::string_view>& others) const;
};

class Console;

struct Command {
  std::string name;
  std::string summary;
  std::string operands;  // help for the positional arguments; empty if it takes none
  std::vector<OptionGroup> groups;
  std::vector<std::string> examples;  // the tests run them on the files of scripts/make-samples
  int (*run)(const Arguments& arguments, Console& console);
};

[[noreturn]] void fail_usage(const std::string& cause);

// The position of `text` among `choices`. `key` names the option in the error.
size_t choose(std::string_view key, std::string_view text, const std::vector<std::string>& choices);

// Nothing unless all of `text` is such a number.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, number);
  return result.ec == std::errc() && result.ptr == end ? std::optional(number) : std::nullopt;
}

// Commas within square brackets do not split.
std::vector<std::string> split_commas(const std::string& text);

}  // namespace tensorctl::cmd
