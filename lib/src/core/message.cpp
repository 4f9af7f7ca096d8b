#include "core/message.h"

#include <algorithm>
#include <utility>

namespace tensorctl {

Message vsay(fmt::string_view format, fmt::format_args args) {
  const std::string_view literal(format.data(), format.size());
  const std::string whole = fmt::vformat(format, args);
  Message message;
  size_t copied = 0;
  bool closes = false;
  for (size_t at = literal.find('`'); at != literal.npos; at = literal.find('`', at + 1)) {
    // Where this backtick has come to stand in the whole.
    const size_t place = fmt::vformat(literal.substr(0, at), args).size();
    const std::string piece = whole.substr(copied, place - copied);
    if (std::exchange(closes, !closes)) {
      const size_t equals = std::min(piece.find('='), piece.size());
      message.remedies.push_back({piece.substr(0, equals),
                                  piece.substr(std::min(equals + 1, piece.size())),
                                  message.text.size(), piece.size()});
    }
    message.text += piece;
    copied = place + 1;
  }
  message.text += whole.substr(copied);
  return message;
}

Message operator+(Message first, const Message& second) {
  for (Remedy remedy : second.remedies) {
    remedy.offset += first.text.size();
    first.remedies.push_back(std::move(remedy));
  }
  first.text += second.text;
  return first;
}

Message in_words(const Message& message, const Vocabulary& vocabulary) {
  if (!vocabulary) return message;
  Message result;
  size_t copied = 0;
  for (const Remedy& remedy : message.remedies) {
    result.text += message.text.substr(copied, remedy.offset - copied);
    const std::string words = vocabulary(remedy);
    result.remedies.push_back({remedy.setting, remedy.value, result.text.size(), words.size()});
    result.text += words;
    copied = remedy.offset + remedy.length;
  }
  result.text += message.text.substr(copied);
  return result;
}

Error error_with(ErrorKind kind, Message message, std::string file,
                 std::optional<std::string> tensor) {
  return {kind, std::move(message.text), std::move(file), std::move(tensor),
          std::move(message.remedies)};
}

}  // namespace tensorctl
