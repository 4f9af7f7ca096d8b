// Renaming with PCRE2, set to ECMAScript's syntax.
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <memory>

#include "core/fail.h"
#include "core/limits.h"
#include "core/strings.h"
#include "core/utf8.h"
#include "tensorctl/select.h"

namespace tensorctl {
namespace {

constexpr size_t kMaxPatternBytes = 4096;
// For one name. PCRE2 counts anew at each place where it tries the pattern, so they share this.
constexpr uint32_t kMaxSteps = 100'000'000;
constexpr uint32_t kMaxHeapKibibytes = 32 << 10;

constexpr uint32_t kEcmaScript =
    PCRE2_ALT_BSUX | PCRE2_ALLOW_EMPTY_CLASS | PCRE2_MATCH_UNSET_BACKREF | PCRE2_DOLLAR_ENDONLY;

PCRE2_SPTR units_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

// A rule matches characters. It matches bytes in a name that is not UTF-8, and if it spells out a
// byte beyond ASCII, so that it can mend such a name.
class Pattern {
 public:
  explicit Pattern(const std::string& typed) : text_(typed) {
    if (typed.size() > kMaxPatternBytes) {
      fail(ErrorKind::kLimit, "the regular expression is past the limit of {} bytes; use several",
           kMaxPatternBytes);
    }
    const bool spells_bytes = check_escapes(typed) || !is_utf8(typed);
    for_bytes_ = compile(0);
    for_text_ = spells_bytes ? for_bytes_ : compile(PCRE2_UTF);
    if (for_text_) return;
    std::array<PCRE2_UCHAR, 160> reason{};
    pcre2_get_error_message(error_, reason.data(), reason.size());
    fail(ErrorKind::kUsage,
         "{} is no regular expression ({}); the syntax is ECMAScript's, where .* is any text",
         quote(typed), reinterpret_cast<const char*>(reason.data()));
  }

  // Null if it cannot match such a name.
  const pcre2_code* code_for(std::string_view name) const {
    return (is_utf8(name) ? for_text_ : for_bytes_).get();
  }

  uint32_t groups() const {
    uint32_t count = 0;
    pcre2_pattern_info(for_text_.get(), PCRE2_INFO_CAPTURECOUNT, &count);
    return count;
  }

 private:
  // Returns whether any is a byte beyond ASCII.
  bool check_escapes(const std::string& typed) {
    bool spells_bytes = false;
    for (size_t at = text_.find('\\'); at < text_.size(); at = text_.find('\\', at + 2)) {
      const char letter = text_[at + 1];
      if (std::isalpha(static_cast<unsigned char>(letter)) != 0 &&
          std::string_view("bBdDsSwWfnrtvxu").find(letter) == std::string_view::npos) {
        fail(ErrorKind::kUsage, "{} has the unknown escape \\{}; the syntax is ECMAScript's",
             quote(typed), letter);
      }
      if (letter == 'v') text_.replace(at + 1, 1, "x0b");  // to PCRE2, \v is any line break
      spells_bytes = spells_bytes || (letter == 'x' && text_[at + 2] >= '8');
    }
    return spells_bytes;
  }

  std::shared_ptr<pcre2_code> compile(uint32_t options) {
    const std::string whole = "(*ANYCRLF)" + text_;  // what a dot does not match
    size_t offset = 0;
    return {pcre2_compile(units_of(whole), whole.size(), kEcmaScript | options, &error_, &offset,
                          nullptr),
            pcre2_code_free};
  }

  std::string text_;
  int error_ = 0;
  std::shared_ptr<pcre2_code> for_text_;
  std::shared_ptr<pcre2_code> for_bytes_;
};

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
             quote(text), *group, counted(groups, "group"));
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

bool replace_all(const pcre2_code* code, const std::vector<Piece>& pieces, std::string& name) {
  const std::shared_ptr<pcre2_match_data> match(pcre2_match_data_create_from_pattern(code, nullptr),
                                                pcre2_match_data_free);
  const std::shared_ptr<pcre2_match_context> limits(pcre2_match_context_create(nullptr),
                                                    pcre2_match_context_free);
  if (!match || !limits) throw std::bad_alloc();
  pcre2_set_match_limit(limits.get(), kMaxSteps / (name.size() + 1));
  pcre2_set_heap_limit(limits.get(), kMaxHeapKibibytes);
  const size_t* ends = pcre2_get_ovector_pointer(match.get());  // two for each group
  const std::string_view old = name;
  std::string result;
  bool matched = false;
  size_t copied = 0;  // the end of the last match
  for (size_t from = 0;;) {
    const int status =
        pcre2_match(code, units_of(old), old.size(), from, 0, match.get(), limits.get());
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0) {
      fail(ErrorKind::kLimit,
           "the regular expression is too costly for this name; use fewer nested groups and "
           "repeats");
    }
    from = ends[1];
    // As in sed, an empty match does not count right after another: ".*" matches once.
    if (!matched || from != copied) {
      append_to_name(result, old.substr(copied, ends[0] - copied));
      for (const Piece& piece : pieces) {
        append_to_name(result, piece.text);
        if (!piece.group || ends[2 * *piece.group] == PCRE2_UNSET) continue;
        const size_t* group = &ends[2 * *piece.group];
        append_to_name(result, old.substr(group[0], group[1] - group[0]));
      }
      matched = true;
      copied = from;
    }
    if (from == old.size()) break;
    if (from == ends[0]) from += first_character(old.substr(from)).bytes.size();
  }
  if (!matched) return false;
  append_to_name(result, old.substr(copied));
  name = std::move(result);
  return true;
}

}  // namespace

RenameRule regex_rule(const std::string& pattern, std::string_view text) {
  Pattern regex(pattern);
  std::vector<Piece> pieces = parse_replacement(text, regex.groups());
  return [regex = std::move(regex), pieces = std::move(pieces)](std::string& name) {
    const pcre2_code* code = regex.code_for(name);
    return code != nullptr && replace_all(code, pieces, name);
  };
}

}  // namespace tensorctl
