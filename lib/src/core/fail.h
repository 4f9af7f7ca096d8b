// Raising errors and notes, and saying which file and tensor they concern.
#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>
#include <utility>

#include "tensorctl/error.h"
#include "tensorctl/tensor.h"
#include "tensorctl/text.h"

namespace tensorctl {

template <typename... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void note(const Context& context, fmt::format_string<Args...> format, Args&&... args) {
  if (!context.on_note) return;
  context.on_note(printable(fmt::format(format, std::forward<Args>(args)...)));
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
