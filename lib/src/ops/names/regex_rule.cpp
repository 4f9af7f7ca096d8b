// Renaming with std::regex, kept within bounds of stack and time.
#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <regex>

#include "core/fail.h"
#include "core/limits.h"
#include "core/strings.h"
#include "tensorctl/select.h"

namespace tensorctl {
namespace {

// The pattern's parser recurses too.
constexpr size_t kMaxPatternBytes = 4096;

// Half of what a thread usually has. With a sanitizer's larger frames, the longest name takes 5
// MiB.
#ifdef TENSORCTL_LARGE_FRAMES
constexpr std::intptr_t kStackBytes = 6 << 20;
#else
constexpr std::intptr_t kStackBytes = 4 << 20;
#endif

// The matcher recurses for every byte, and may backtrack for ever. It has no limits of its own, but
// at each step it compares its position with the end, and there they can be applied.
class Budget {
 public:
  void spend() {
    if (--steps_ > 0 && std::abs(start_ - stack_position()) < kStackBytes) return;
    fail(ErrorKind::kLimit,
         "the regular expression is too costly for this name; use fewer nested groups and repeats");
  }

 private:
  static std::intptr_t stack_position() {
    return reinterpret_cast<std::intptr_t>(__builtin_frame_address(0));
  }

  std::intptr_t start_ = stack_position();
  std::int64_t steps_ = 100'000'000;  // a few times what ".*x" needs to fail on the longest name
};

struct Cursor {
  using iterator_category = std::bidirectional_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  const char* at = nullptr;
  Budget* budget = nullptr;

  reference operator*() const { return *at; }
  Cursor& operator++() { return *this = {at + 1, budget}; }
  Cursor& operator--() { return *this = {at - 1, budget}; }
  [[maybe_unused]] Cursor operator++(int) { return {at++, budget}; }
  [[maybe_unused]] Cursor operator--(int) { return {at--, budget}; }
  bool operator==(const Cursor& other) const {
    if (budget != nullptr) budget->spend();
    return at == other.at;
  }
};

std::regex compile(const std::string& pattern) {
  if (pattern.size() > kMaxPatternBytes) {
    fail(ErrorKind::kLimit, "the regular expression is past the limit of {} bytes; use several",
         kMaxPatternBytes);
  }
  // std::regex would take these for plain letters, where Python and Perl do not.
  for (size_t at = pattern.find('\\'); at < pattern.size(); at = pattern.find('\\', at + 2)) {
    const char letter = pattern[at + 1];
    if (std::isalpha(static_cast<unsigned char>(letter)) != 0 &&
        std::string_view("bBdDsSwWfnrtvxu").find(letter) == std::string_view::npos) {
      fail(ErrorKind::kUsage, "{} has the unknown escape \\{}; the syntax is ECMAScript's",
           quote(pattern), letter);
    }
  }
  try {
    return std::regex(pattern);
  } catch (const std::regex_error& error) {
    fail(ErrorKind::kUsage,
         "{} is no regular expression ({}); the syntax is ECMAScript's, where .* is any text",
         quote(pattern), error.what());
  }
}

// A replacement is a row of these.
struct Piece {
  std::string text;
  std::optional<size_t> group;  // follows the text
};

// Takes a reference to a group from the front of `rest`.
std::optional<std::int64_t> take_group(std::string_view& rest) {
  if (rest.size() < 2 || (rest[0] != '$' && rest[0] != '\\')) return {};
  if (rest.starts_with("$&")) {
    rest.remove_prefix(2);
    return 0;
  }
  const bool braced = rest.starts_with("${");
  const size_t first = braced ? 2 : 1;
  const size_t end = std::min(rest.find_first_not_of("0123456789", first), rest.size());
  const std::optional<std::int64_t> number = parse_integer(rest.substr(first, end - first));
  if (!number || (braced && !rest.substr(end).starts_with('}'))) return {};
  rest.remove_prefix(end + (braced ? 1 : 0));
  return number;
}

std::vector<Piece> parse_replacement(std::string_view text, std::int64_t groups) {
  std::vector<Piece> pieces(1);
  for (std::string_view rest = text; !rest.empty();) {
    if (const std::optional<std::int64_t> group = take_group(rest)) {
      if (*group > groups) {
        fail(ErrorKind::kUsage,
             "{} refers to group {}, but the regular expression has {}; put the text to keep in "
             "parentheses, and write ${{1}} before a digit",
             quote(text), *group, count_of(groups, "group"));
      }
      pieces.back().group = *group;
      pieces.emplace_back();
      continue;
    }
    if (rest[0] == '\\' || rest[0] == '$') {
      const bool escapes =
          rest.starts_with("$$") || (rest[0] == '\\' && rest.size() > 1 &&
                                     std::ispunct(static_cast<unsigned char>(rest[1])) != 0);
      if (!escapes) {
        fail(ErrorKind::kUsage, "{0} has a stray {1}; write $1 for a group, or {1}{1} for a {1}",
             quote(text), rest[0]);
      }
      rest.remove_prefix(1);
    }
    pieces.back().text += rest[0];
    rest.remove_prefix(1);
  }
  return pieces;
}

void append_to_name(std::string& name, std::string_view text) {
  if (name.size() + text.size() > kMaxNameBytes) {
    fail(ErrorKind::kLimit, "its new name is past the limit of {} bytes; shorten the replacement",
         kMaxNameBytes);
  }
  name += text;
}

bool replace_all(const std::regex& regex, const std::vector<Piece>& pieces, std::string& name) {
  Budget budget;
  const Cursor end{name.data() + name.size(), &budget};
  std::string result;
  bool matched = false;
  const char* copied = name.data();  // the end of the last match
  std::match_results<Cursor> match;
  auto flags = std::regex_constants::match_default;
  for (Cursor from{copied, &budget}; std::regex_search(from, end, match, regex, flags);) {
    const char* first = match[0].first.at;
    from = match[0].second;
    // As in sed, an empty match does not count right after another: ".*" matches once.
    if (!matched || from.at != copied) {
      append_to_name(result, {copied, first});
      for (const Piece& piece : pieces) {
        append_to_name(result, piece.text);
        if (!piece.group || !match[*piece.group].matched) continue;
        append_to_name(result, {match[*piece.group].first.at, match[*piece.group].second.at});
      }
      matched = true;
      copied = from.at;
    }
    if (from.at == end.at) break;
    if (from.at == first) from.at += std::max<size_t>(1, utf8_length({from.at, end.at}));
    flags = std::regex_constants::match_prev_avail;
  }
  if (!matched) return false;
  append_to_name(result, {copied, end.at});
  name = std::move(result);
  return true;
}

}  // namespace

RenameRule regex_rule(const std::string& pattern, std::string_view text) {
  std::regex regex = compile(pattern);
  std::vector<Piece> pieces = parse_replacement(text, regex.mark_count());
  return [regex = std::move(regex), pieces = std::move(pieces)](std::string& name) {
    return replace_all(regex, pieces, name);
  };
}

}  // namespace tensorctl
