#include "npy/literal.h"

#include "core/fail.h"
#include "core/limits.h"
#include "core/strings.h"

namespace tensorctl {
namespace {

using Kind = Literal::Kind;

// Far more than any record type has, and it bounds the memory that a header can claim.
constexpr size_t kMostValues = 1'000'000;

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  Literal parse_all() {
    Literal literal = parse(0);
    if (peek() != '\0' || at_ < text_.size()) refuse("the end");
    return literal;
  }

 private:
  [[noreturn]] void refuse(std::string_view expected) const {
    fail(ErrorKind::kBadInput, "the npy header is damaged: expected {} at {}", expected,
         at_ < text_.size() ? quote(trim(text_.substr(at_, 24))) : "its end");
  }

  char peek() {
    while (at_ < text_.size() && is_space(text_[at_])) ++at_;
    return at_ < text_.size() ? text_[at_] : '\0';
  }

  bool accept(std::string_view token) {
    peek();
    if (!text_.substr(at_).starts_with(token)) return false;
    at_ += token.size();
    return true;
  }

  Literal parse(size_t depth) {
    if (++values_ > kMostValues) {
      fail(ErrorKind::kLimit, "the npy header has more values than the limit of {}", kMostValues);
    }
    peek();
    const size_t begin = at_;
    Literal literal = parse_value(depth);
    if (literal.source.empty()) literal.source = text_.substr(begin, at_ - begin);
    return literal;
  }

  Literal parse_value(size_t depth) {
    if (accept("{")) return parse_items(Kind::kDict, "}", depth);
    if (accept("[")) return parse_items(Kind::kList, "]", depth);
    if (accept("(")) return parse_items(Kind::kTuple, ")", depth);
    if (accept("True")) return {Kind::kBool, 1};
    if (accept("False")) return {Kind::kBool, 0};
    if (accept("None")) return {};
    if (is_digit(peek()) || peek() == '-') return parse_number();
    return parse_string();
  }

  Literal parse_items(Kind kind, std::string_view close, size_t depth) {
    if (depth == kMaxNesting) {
      fail(ErrorKind::kLimit, "the npy header nests deeper than the limit of {} levels",
           kMaxNesting);
    }
    Literal literal{kind};
    bool comma = true;
    while (!accept(close)) {
      if (!comma) refuse("',' or '" + std::string(close) + "'");
      literal.items.push_back(parse(depth + 1));
      if (kind == Kind::kDict) {
        if (!accept(":")) refuse("':'");
        literal.items.push_back(parse(depth + 1));
      }
      comma = accept(",");
    }
    // "(2)" is a number in brackets, not a tuple.
    if (kind == Kind::kTuple && literal.items.size() == 1 && !comma) return literal.items[0];
    return literal;
  }

  Literal parse_number() {
    const size_t end = std::min(text_.find_first_not_of("0123456789", at_ + 1), text_.size());
    const auto number = parse_integer(text_.substr(at_, end - at_));
    if (!number) refuse("an integer of at most 64 bits");
    at_ = end;
    accept("L");  // Python 2
    return {Kind::kInteger, *number};
  }

  Literal parse_string() {
    if (!accept("u")) accept("b");
    const char mark = peek();
    if (mark != '\'' && mark != '"') refuse("a value");
    for (++at_; at_ < text_.size() && text_[at_] != mark; ++at_) {
      if (text_[at_] == '\\') ++at_;
    }
    if (at_ >= text_.size()) refuse("a closing quote");
    ++at_;
    return {Kind::kString};
  }

  std::string_view text_;
  size_t at_ = 0;
  size_t values_ = 0;
};

}  // namespace

std::string_view Literal::text() const {
  if (kind != Kind::kString) return {};
  const size_t begin = source.find_first_of("'\"") + 1;
  return source.substr(begin, source.size() - 1 - begin);
}

Literal parse_literal(std::string_view text) { return Parser(text).parse_all(); }

}  // namespace tensorctl
