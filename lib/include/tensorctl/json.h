// Writing JSON, for reports and for headers alike. Members stay in the order given.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tensorctl/text.h"

namespace tensorctl {

// The shortest text that reads back exactly; "nan", "inf" and "-inf" as strings.
std::string json_number(double value);

// `item` gives the JSON of one element.
template <typename Items, typename Item>
std::string json_list(const Items& items, const Item& item) {
  std::string text = "[";
  for (const auto& element : items) {
    if (text.size() > 1) text += ',';
    text += item(element);
  }
  return text += ']';
}

class JsonObject {
 public:
  enum class Style {
    kPrintable,  // one line, with strings as json_string() writes them
    kMinimal,    // one line, with only the escapes that JSON demands, as other programs' files have
    kIndented,   // the same escapes, and a line for each member
  };

  JsonObject() = default;
  explicit JsonObject(Style style) : style_(style) {}

  JsonObject& text(std::string_view key, std::string_view value);
  JsonObject& number(std::string_view key, std::int64_t value);
  JsonObject& real(std::string_view key, double value);
  JsonObject& boolean(std::string_view key, bool value);
  // `value` is JSON already.
  JsonObject& json(std::string_view key, std::string_view value);
  JsonObject& add(const JsonObject& more);

  std::string str() const;
  std::string line() const { return str() + "\n"; }

  // The text up to the value of one more member, for a value that is too long or too frequent to
  // pass through here. The caller writes it, and the closing brace.
  std::string until_value_of(std::string_view key) const;
  // What goes between that value and the value of a further member.
  static std::string next_key(std::string_view key);

 private:
  std::string quoted(std::string_view text) const;

  Style style_ = Style::kPrintable;
  std::string members_;
};

}  // namespace tensorctl
