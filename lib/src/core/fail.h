// Raising errors and notes, and saying which file and tensor they concern.
#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>
#include <utility>

#include "core/message.h"
#include "tensorctl/error.h"
#include "tensorctl/tensor.h"
#include "tensorctl/text.h"

namespace tensorctl {

template <typename... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw error_with(kind, say(format, std::forward<Args>(args)...));
}

inline void note(const Context& context, const Message& message) {
  if (context.on_note) context.on_note(printable(in_words(message, context.vocabulary).text));
}

template <typename... Args>
void note(const Context& context, fmt::format_string<Args...> format, Args&&... args) {
  if (context.on_note) note(context, say(format, std::forward<Args>(args)...));
}

// Runs `body`, and names the file and the tensor in any error that does not yet.
template <typename Body>
decltype(auto) with_error_context(const std::string& file, const std::optional<std::string>& tensor,
                                  Body&& body) {
  try {
    return body();
  } catch (Error& error) {
    error.add_context(file, tensor);
    throw;
  }
}

template <typename Body>
decltype(auto) with_error_context(const Tensor& tensor, Body&& body) {
  try {
    return body();
  } catch (Error& error) {
    error.add_context(tensor.origin().file, tensor.name);
    throw;
  }
}

}  // namespace tensorctl
