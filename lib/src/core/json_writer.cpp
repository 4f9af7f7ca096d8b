#include <fmt/core.h>

#include <cmath>

#include "core/strings.h"
#include "tensorctl/json.h"

namespace tensorctl {

std::string json_number(double value) {
  if (std::isnan(value)) return json_string("nan");
  return std::isinf(value) ? json_string(value > 0 ? "inf" : "-inf") : fmt::format("{}", value);
}

JsonObject& JsonObject::text(std::string_view key, std::string_view value) {
  return json(key, quoted(value));
}

JsonObject& JsonObject::number(std::string_view key, std::int64_t value) {
  return json(key, std::to_string(value));
}

JsonObject& JsonObject::real(std::string_view key, double value) {
  return json(key, json_number(value));
}

JsonObject& JsonObject::boolean(std::string_view key, bool value) {
  return json(key, value ? "true" : "false");
}

JsonObject& JsonObject::json(std::string_view key, std::string_view value) {
  if (!members_.empty()) members_ += ',';
  if (style_ != Style::kIndented) {
    members_.append(quoted(key)).append(":").append(value);
    return *this;
  }
  // No string holds a newline, so each is one of a nested object's own.
  for (const char c : fmt::format("\n{}: {}", quoted(key), value)) {
    members_ += c;
    if (c == '\n') members_ += "  ";
  }
  return *this;
}

JsonObject& JsonObject::add(const JsonObject& more) {
  members_ += (members_.empty() || more.members_.empty() ? "" : ",") + more.members_;
  return *this;
}

std::string JsonObject::str() const {
  return fmt::format("{{{}{}}}", members_, style_ == Style::kIndented ? "\n" : "");
}

std::string JsonObject::until_value_of(std::string_view key) const {
  return "{" + JsonObject(*this).json(key, "").members_;
}

std::string JsonObject::next_key(std::string_view key) { return "," + json_string(key) + ":"; }

std::string JsonObject::quoted(std::string_view text) const {
  return style_ == Style::kPrintable ? json_string(text) : stored_json_string(text);
}

}  // namespace tensorctl
