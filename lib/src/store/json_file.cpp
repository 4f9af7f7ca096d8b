#include "store/json_file.h"

#include "core/limits.h"

namespace tensorctl {
namespace {

std::string_view whole_text(Source& source) {
  check_header_size(source.size().value_or(0));
  const std::string_view text = source.peek(kMaxHeaderBytes + 1);
  check_header_size(text.size());
  return text;
}

std::string with_null_for_nonfinite(std::string_view text) {
  std::string json;
  bool in_string = false;
  while (!text.empty()) {
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (in_string || !text.starts_with(word)) continue;
      json += "null";
      text.remove_prefix(word.size());
    }
    const std::string_view next = text.substr(0, in_string && text.starts_with('\\') ? 2 : 1);
    in_string = in_string != (next == "\"");
    json += next;
    text.remove_prefix(next.size());
  }
  return json;
}

}  // namespace

JsonDocument read_json_file(Source& source, std::string_view what) {
  return {whole_text(source), what};
}

JsonDocument read_python_json_file(Source& source, std::string_view what) {
  return parse_python_json(whole_text(source), what);
}

JsonDocument parse_python_json(std::string_view text, std::string_view what) {
  return {with_null_for_nonfinite(text), what};
}

}  // namespace tensorctl
