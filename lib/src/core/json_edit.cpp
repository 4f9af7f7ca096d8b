#include "core/json_edit.h"

#include "core/strings.h"

namespace tensorctl {
namespace {

// The first of `marks` from `at` on that is not within a string or within brackets.
size_t find_outside(std::string_view text, size_t at, std::string_view marks) {
  for (int depth = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (depth == 0 && marks.find(c) != marks.npos) return at;
    if (c == '{' || c == '[') ++depth;
    if (c == '}' || c == ']') --depth;
    if (c != '"') continue;
    for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
  }
  return text.size();
}

}  // namespace

std::string with_members_edited(std::string_view text, const MemberEdit& edit) {
  size_t at = text.find('{') + 1;
  std::string result(text.substr(0, at));
  // A member runs from after the comma before it to the end of its value.
  for (bool is_first = true; text[find_outside(text, at, ":}")] == ':';) {
    const size_t colon = find_outside(text, at, ":");
    const size_t start = text.find_last_of(",{", text.find('"', at)) + 1;
    const std::string_view key = trim(text.substr(start, colon - start));
    const std::string_view value =
        trim(text.substr(colon + 1, find_outside(text, colon, ",}") - colon - 1));
    const auto value_at = static_cast<size_t>(value.data() - text.data());
    std::optional<std::string> changed = edit(key.substr(1, key.size() - 2), value);
    if (!changed) changed = value[0] == '{' ? with_members_edited(value, edit) : std::string(value);
    if (!changed->empty()) {
      const size_t from = is_first ? start : at;
      result.append(text.substr(from, value_at - from)).append(*changed);
      is_first = false;
    }
    at = value_at + value.size();
  }
  return result.append(text.substr(at));
}

}  // namespace tensorctl
