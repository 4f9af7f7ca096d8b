// doctest, and checks on errors and messages.
#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <ostream>

#include "builders/data.h"

namespace tensorctl::test {

// The message of the Error that `body` throws, or "no error".
std::string error_of(const std::function<void()>& body);

// A failed check shows both texts.
void check_contains(const std::string& text, const std::vector<std::string>& parts);

}  // namespace tensorctl::test
