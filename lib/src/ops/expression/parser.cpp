// Precedence climbing, over tokens that are cut as they are needed.
#include <algorithm>
#include <limits>

#include "core/fail.h"
#include "core/strings.h"
#include "core/utf8.h"
#include "ops/expression/syntax.h"

namespace tensorctl {
namespace {

using SyntaxKind = Syntax::Kind;

constexpr int kComparison = 1;
constexpr int kUnary = 8;

// 0 for what is no binary operator.
int precedence_of(std::string_view token) {
  int level = 0;
  for (const std::string_view tokens :
       {"< <= > >= == !=", "|", "^", "&", "<< >>", "+ -", "* / // % @", "", "**"}) {
    ++level;
    if (!token.empty() && std::ranges::count(split(tokens, ' '), token) > 0) return level;
  }
  return 0;
}

bool starts_word(char c) { return c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z'); }

bool starts_number(std::string_view text) {
  return !text.empty() &&
         (is_digit(text[0]) || (text.size() > 1 && text[0] == '.' && is_digit(text[1])));
}

// `text` is not empty, and starts with no space.
size_t token_length(std::string_view text) {
  const bool is_number = starts_number(text);
  if (!is_number && !starts_word(text[0])) {
    for (const std::string_view mark : {"...", "**", "//", "<<", ">>", "<=", ">=", "==", "!="}) {
      if (text.starts_with(mark)) return mark.size();
    }
    return first_character(text).bytes.size();
  }
  const bool is_hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  size_t end = 1;
  for (; end < text.size(); ++end) {
    const char c = text[end];
    const bool is_sign = (c == '-' || c == '+') && (text[end - 1] | 0x20) == 'e' && !is_hexadecimal;
    if (!starts_word(c) && !is_digit(c) && !(is_number && (c == '.' || is_sign))) break;
  }
  return end;
}

// Null if it is none.
Term number_from(std::string_view token) {
  std::string text = lower_case(token);
  std::erase(text, '_');
  const int base = text.starts_with("0x") ? 16 : text.starts_with("0b") ? 2 : 10;
  if (base == 10 && !std::ranges::all_of(text, is_digit)) {
    double real = 0;
    return reads_as(text, real) ? literal(real) : nullptr;
  }
  int64_t whole = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data() + (base == 10 ? 0 : 2), end, whole, base);
  return result.ec == std::errc() && result.ptr == end ? literal(whole) : nullptr;
}

Term named_number(std::string_view word) {
  if (word == "True" || word == "False") return literal(word == "True");
  if (word == "inf") return literal(std::numeric_limits<double>::infinity());
  return word == "nan" ? literal(std::numeric_limits<double>::quiet_NaN()) : nullptr;
}

class ExpressionParser {
 public:
  explicit ExpressionParser(std::string_view text) : text_(text) { advance(); }

  Syntax parse() {
    Syntax result = expression();
    if (!token().empty()) unexpected("an operator");
    return result;
  }

 private:
  std::string_view token() const { return text_.substr(place_.offset, place_.size); }

  // Returns the place of the token that it leaves.
  Range advance() {
    size_t at = place_.end();
    while (at < text_.size() && is_space(text_[at])) ++at;
    const size_t length = at < text_.size() ? token_length(text_.substr(at)) : 0;
    return std::exchange(place_, {static_cast<int64_t>(at), static_cast<int64_t>(length)});
  }

  bool accept(std::string_view mark) {
    if (token() != mark) return false;
    advance();
    return true;
  }

  [[noreturn]] void refuse(Range place, std::string cause,
                           ErrorKind kind = ErrorKind::kUsage) const {
    throw pointing_at(Error(kind, std::move(cause)), text_, place);
  }

  [[noreturn]] void unexpected(std::string_view wanted) const {
    if (token() == "and" || token() == "or" || token() == "not" || token() == "!")
      refuse(place_, "logic on tensors is written with &, | and ~, as in (x > 0) & (x < 1)");
    if (token().empty())
      refuse(place_, fmt::format("the expression ends where it needs {}", wanted));
    refuse(place_, fmt::format("the expression needs {} here, not {}", wanted, quote(token())));
  }

  [[noreturn]] void too_deep(Range place) const {
    refuse(place,
           fmt::format("the expression nests deeper than the limit of {}; pipe one part into the "
                       "next",
                       kMaxExpressionDepth),
           ErrorKind::kLimit);
  }

  Syntax node(SyntaxKind kind, Range place, std::string name, std::vector<Syntax> children) {
    Syntax result{kind, place, std::move(name), nullptr, std::move(children)};
    for (const Syntax& child : result.children)
      result.depth = std::max(result.depth, child.depth + 1);
    if (result.depth > kMaxExpressionDepth) too_deep(place);
    if ((kind == SyntaxKind::kCall || kind == SyntaxKind::kIndex) &&
        ++operations_ > kMaxOperations) {
      refuse(place,
             fmt::format("the expression has more operations than the limit of {}; pipe one part "
                         "into the next",
                         kMaxOperations),
             ErrorKind::kLimit);
    }
    return result;
  }

  template <typename... Arguments>
  Syntax call(Range place, std::string name, Arguments... arguments) {
    std::vector<Syntax> children;
    (children.push_back(std::move(arguments)), ...);
    return node(SyntaxKind::kCall, place, std::move(name), std::move(children));
  }

  Syntax expression(int lowest = kComparison) {
    if (++nesting_ > kMaxExpressionDepth) too_deep(place_);
    Syntax left = unary();
    bool compared = false;
    for (int level = precedence_of(token()); level >= lowest; level = precedence_of(token())) {
      if (level == kComparison && std::exchange(compared, true))
        refuse(place_,
               "comparisons do not chain, and bind less than & and |; write (a < x) & (x < b)");
      std::string name(token());
      const Range place = advance();
      Syntax right = expression(level > kUnary ? kUnary : level + 1);
      left = call(place, std::move(name), std::move(left), std::move(right));
    }
    --nesting_;
    return left;
  }

  Syntax unary() {
    const std::string sign(token());
    if (sign != "-" && sign != "+" && sign != "~") return postfix(atom());
    const Range place = advance();
    Syntax argument = expression(kUnary);
    if (sign == "+") return argument;
    // So that the signs in a long list do not count as operations.
    if (sign == "-" && argument.kind == SyntaxKind::kNumber &&
        argument.number->lane != Lane::kBool) {
      argument.number = elementwise(Op::kNegate, {argument.number});
      return argument;
    }
    return call(place, sign + "x", std::move(argument));
  }

  Syntax postfix(Syntax subject) {
    for (;;) {
      const Range place = place_;
      if (accept("[")) {
        std::vector<Syntax> children = items("]", &ExpressionParser::subscript);
        children.insert(children.begin(), std::move(subject));
        subject = node(SyntaxKind::kIndex, place, "", std::move(children));
      } else if (accept(".")) {
        if (token() != "T")
          refuse(place_, "only T follows a dot; write a function as in sum(x), with no prefix");
        subject = call(advance(), "x.T", std::move(subject));
      } else {
        return subject;
      }
    }
  }

  Syntax atom() {
    const Range place = place_;
    const std::string text(token());
    if (accept("[")) return node(SyntaxKind::kList, place, "", items("]", &ExpressionParser::item));
    if (accept("(")) return parenthesised(place);
    if (starts_number(text)) {
      Term number = number_from(text);
      if (!number) refuse(place, quote(text) + " is no number that fits int64 or float64");
      return {.kind = SyntaxKind::kNumber, .place = advance(), .number = std::move(number)};
    }
    if (text.empty() || !starts_word(text[0]) || text == "not") unexpected("a value");
    advance();
    if (accept("("))
      return node(SyntaxKind::kCall, place, text, items(")", &ExpressionParser::argument));
    if (text == "None") return {.place = place};
    Term number = named_number(text);
    return {number ? SyntaxKind::kNumber : SyntaxKind::kOperand, place, text, number};
  }

  Syntax parenthesised(Range place) {
    if (accept(")")) return node(SyntaxKind::kList, place, "", {});
    Syntax first = expression();
    if (accept(")")) return first;
    if (!accept(",")) unexpected("')'");
    std::vector<Syntax> children = items(")", &ExpressionParser::item);
    children.insert(children.begin(), std::move(first));
    return node(SyntaxKind::kList, place, "", std::move(children));
  }

  std::vector<Syntax> items(std::string_view close, Syntax (ExpressionParser::*read)()) {
    std::vector<Syntax> result;
    while (!accept(close)) {
      result.push_back((this->*read)());
      if (token() != close && !accept(",")) unexpected("',' or " + quote(close));
    }
    return result;
  }

  Syntax item() { return expression(); }

  Syntax argument() {
    Syntax first = expression();
    if (first.kind != SyntaxKind::kOperand || !accept("=")) return first;
    Syntax value = expression();
    value.keyword = first.name;
    value.place = first.place;
    return value;
  }

  Syntax subscript() {
    const Range place = place_;
    if (accept("...")) return {SyntaxKind::kEllipsis, place};
    const auto bound = [&] {
      const bool is_absent = token() == ":" || token() == "," || token() == "]";
      return is_absent ? Syntax{} : expression();
    };
    std::vector<Syntax> bounds;
    bounds.push_back(token() == ":" ? Syntax{} : expression());
    while (bounds.size() < 3 && accept(":")) bounds.push_back(bound());
    if (bounds.size() == 1) return std::move(bounds[0]);
    bounds.resize(3);
    return node(SyntaxKind::kRange, place, "", std::move(bounds));
  }

  std::string_view text_;
  Range place_;  // of the current token
  int nesting_ = 0;
  int operations_ = 0;
};

}  // namespace

Syntax parse_expression(std::string_view text) {
  if (text.size() > kMaxExpressionBytes) {
    fail(ErrorKind::kLimit,
         "the expression is past the limit of {} bytes; put long lists in files, as operands",
         kMaxExpressionBytes);
  }
  return ExpressionParser(text).parse();
}

Error pointing_at(const Error& error, std::string_view text, Range place) {
  const auto shown = [&](int64_t begin, int64_t end) {
    std::string part(text.substr(begin, end - begin));
    std::ranges::replace_if(part, is_space, ' ');
    return printable(part);
  };
  constexpr size_t kSideWidth = 60;
  const std::string before = shortened(shown(0, place.offset), kSideWidth);
  const std::string there = shortened(shown(place.offset, place.end()), kSideWidth);
  const std::string after = shortened(shown(place.end(), std::ssize(text)), kSideWidth);
  Error result = error_with(error.kind(), message_of(error));
  result.set_excerpt(fmt::format("  {}{}{}\n  {}{}", before, there, after,
                                 std::string(display_width(before), ' '),
                                 std::string(std::max<size_t>(1, display_width(there)), '^')));
  return result;
}

}  // namespace tensorctl
