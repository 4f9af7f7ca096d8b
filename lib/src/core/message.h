// The text of errors and notes. A format string names a setting in backticks, with or without a
// value: "pass `ReadOptions::format=raw`". Each becomes a Remedy. Backticks in the arguments, which
// may come from a file, stay text.
#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>
#include <vector>

#include "tensorctl/error.h"

namespace tensorctl {

struct Message {
  std::string text;
  std::vector<Remedy> remedies;
};

Message vsay(fmt::string_view format, fmt::format_args args);

template <typename... Args>
Message say(fmt::format_string<Args...> format, Args&&... args) {  // NOLINT(*-missing-std-forward)
  return vsay(format, fmt::make_format_args(args...));
}

Message operator+(Message first, const Message& second);

// An empty vocabulary changes nothing.
Message in_words(const Message& message, const Vocabulary& vocabulary);

Error error_with(ErrorKind kind, Message message, std::string file = {},
                 std::optional<std::string> tensor = {});

inline Message message_of(const Error& error) { return {error.cause(), error.remedies()}; }

}  // namespace tensorctl
