#include "support/checks.h"

namespace tensorctl::test {

std::string error_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

void check_contains(const std::string& text, const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    INFO("looking for \"", part, "\" in: ", text);
    CHECK(text.find(part) != std::string::npos);
  }
}

}  // namespace tensorctl::test
