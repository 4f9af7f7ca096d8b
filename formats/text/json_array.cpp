#include "text/json_array.h"

#include "core/limits.h"
#include "core/strings.h"
#include "core/utf8.h"
#include "text/numbers.h"

namespace tensorctl {
namespace {

constexpr char kEnd = '\0';  // TextInput never delivers this

bool ends_word(char c) { return c == ',' || c == ']' || c == '[' || is_space(c); }

class ArrayParser {
 public:
  ArrayParser(TextInput& input, Values& values) : input_(input), values_(values) {}

  Shape parse() {
    parse_item(0);
    if (peek() != kEnd) {
      fail_at(place_,
              "the JSON should end here; put several arrays or values, with commas between them, "
              "in one pair of brackets");
    }
    return shape_;
  }

 private:
  // The next character that is not white space.
  char peek() {
    do {
      for (const char c : input_.window()) {
        if (!is_space(c)) return c;
        advance(1);
        if (c == '\n') place_ = {place_.line + 1, 1};
      }
    } while (input_.extend());
    return kEnd;
  }

  void advance(size_t count) {
    input_.consume(count);
    place_.column += static_cast<int64_t>(count);
  }

  [[noreturn]] void fail_expecting(std::string_view wanted) {
    if (peek() == kEnd) {
      fail_at(place_, "truncated: the text ends where {} should come; copy or save it again",
              wanted);
    }
    fail_at(place_, "{} should come here, not {}; correct the JSON", wanted,
            quote(first_character(input_.window()).bytes));
  }

  void parse_item(size_t depth) {
    const char first = peek();
    if (first == '{') {
      fail_at(place_,
              "this is a JSON object, but a tensor is nested arrays of numbers; pick the array out "
              "first, as 'jq .KEY FILE' does, and read that with `ReadOptions::format=json`");
    }
    if (first == kEnd || first == ',' || first == ']') fail_expecting("a value");
    const bool is_array = first == '[';
    if (rank_ && is_array != (depth < *rank_)) {
      fail_at(place_, "here is {}, where earlier items are {}; nest all values equally deep",
              is_array ? "an array" : "a value", is_array ? "values" : "arrays");
    }
    if (is_array) return parse_array(depth);
    rank_ = depth;
    parse_value();
  }

  void parse_array(size_t depth) {
    const Place start = place_;
    if (depth == kMaxRank) {
      fail(ErrorKind::kLimit,
           "line {}, column {}: the arrays are nested past the limit of {} axes; flatten some",
           start.line, start.column, kMaxRank);
    }
    if (depth == shape_.size()) shape_.push_back(-1);
    advance(1);
    int64_t length = 0;
    for (; peek() != ']'; ++length) {
      if (length > 0) {
        if (peek() != ',') fail_expecting("',' or ']'");
        advance(1);
      }
      parse_item(depth + 1);
    }
    advance(1);
    if (!rank_) rank_ = depth + 1;
    if (shape_[depth] < 0) shape_[depth] = length;
    if (length != shape_[depth]) {
      fail_at(start, "this array has {}, but earlier ones have {}; make them equally long",
              counted(length, "item"), shape_[depth]);
    }
  }

  void parse_value() {
    while (input_.window().size() < 2 * kMaxValueBytes && !all_read_) all_read_ = !input_.extend();
    const std::string_view rest = input_.window().substr(0, 2 * kMaxValueBytes);
    size_t length = 0;
    while (length < rest.size() && !ends_word(rest[length])) ++length;
    std::string_view text = rest.substr(0, length);
    if (const size_t close = rest[0] == '"' ? rest.find('"', 1) : rest.npos; close != rest.npos) {
      text = trim(rest.substr(1, close - 1));
      length = close + 1;
    }
    if (!values_.add(text, place_)) {
      fail_not_a_number(text, place_, "correct it, or write NaN for a missing value");
    }
    advance(length);
  }

  TextInput& input_;
  Values& values_;
  Place place_{1, 1};
  bool all_read_ = false;
  Shape shape_;                 // -1 until the axis's first array is closed
  std::optional<size_t> rank_;  // known from the first value or empty array
};

}  // namespace

Shape parse_json_array(TextInput& input, Values& values, const Reading&) {
  return ArrayParser(input, values).parse();
}

}  // namespace tensorctl
