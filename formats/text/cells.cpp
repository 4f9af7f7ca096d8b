#include "text/cells.h"

#include <algorithm>
#include <array>

#include "core/strings.h"
#include "text/numbers.h"

namespace tensorctl {
namespace {

constexpr std::string_view kMinusSign = "\xe2\x88\x92";

// No-break spaces (also in Latin-1), a zero-width space, and the mark of a concatenated file.
constexpr std::array<std::string_view, 5> kInvisible = {"\xc2\xa0", "\xa0", "\xe2\x80\xaf",
                                                        "\xe2\x80\x8b", "\xef\xbb\xbf"};

constexpr std::array<std::string_view, 9> kSpreadsheetErrors = {
    "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "#SPILL!", "#ERROR!"};

constexpr std::array<std::string_view, 6> kMissingMarks = {"na", "n/a", "null", "none", "-", "?"};

bool is_visible_ascii(char c) { return c > ' ' && c < '\x7f'; }

std::string_view without_blanks(std::string_view text) {
  while (!text.empty() && !(is_visible_ascii(text.front()) && is_visible_ascii(text.back()))) {
    const size_t before = text.size();
    text = trim(text);
    for (const std::string_view blank : kInvisible) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
    if (text.size() == before) break;
  }
  return text;
}

bool starts_with_spreadsheet_error(std::string_view text) {
  return std::any_of(kSpreadsheetErrors.begin(), kSpreadsheetErrors.end(),
                     [&](std::string_view error) { return text.starts_with(error); });
}

// Of the quote that starts `text`, within which a doubled quote stands for one.
size_t closing_quote(std::string_view text) {
  size_t at = text.find('"', 1);
  while (at != text.npos && text.substr(at).starts_with("\"\"")) at = text.find('"', at + 2);
  return at;
}

}  // namespace

bool CellCursor::next(Cell& cell) {
  const bool spaced = separator_ == ' ';
  while (!rest_.empty() && is_space(rest_[0]) && (spaced || rest_[0] != separator_)) {
    rest_.remove_prefix(1);
  }
  if (done_ || (spaced && rest_.empty())) return false;
  const size_t close = rest_.starts_with('"') ? closing_quote(rest_) : rest_.npos;
  size_t end = close == rest_.npos ? 0 : close;
  if (spaced) {
    while (end < rest_.size() && !is_space(rest_[end])) ++end;
  } else {
    end = std::min(rest_.find(separator_, end), rest_.size());
  }
  cell.text = without_blanks(rest_.substr(0, end));
  cell.quoted = close != rest_.npos && cell.text.size() == close + 1;
  if (cell.quoted) cell.text = without_blanks(cell.text.substr(1, close - 1));
  cell.column = ++column_;
  done_ = end == rest_.size();
  if (!done_) rest_.remove_prefix(end + 1);
  return true;
}

std::string_view without_comment(std::string_view line) {
  for (size_t at = line.find('#'); at != line.npos; at = line.find('#', at + 1)) {
    if (at > 0 && !is_space(line[at - 1])) continue;
    if (!starts_with_spreadsheet_error(line.substr(at))) return line.substr(0, at);
  }
  return line;
}

bool is_empty_row(std::string_view line) {
  // A lone Ctrl-Z ends a DOS text file.
  return without_blanks(line).find_first_not_of(" \t,;\"\x1a") == line.npos;
}

std::string plain_spelling(std::string_view cell) {
  std::string text(cell.substr(0, 2 * kMaxValueBytes));
  for (size_t at = text.find(kMinusSign); at != text.npos; at = text.find(kMinusSign, at)) {
    text.replace(at, kMinusSign.size(), 1, '-');
  }
  for (size_t at = 0; at + 1 < text.size(); ++at) {
    // The full-width forms from U+FF01 on follow the order of ASCII.
    if (at + 2 < text.size() && text.compare(at, 2, "\xef\xbc") == 0 &&
        (text[at + 2] & 0x3f) != 0) {
      text.replace(at, 3, 1, static_cast<char>(' ' + (text[at + 2] & 0x3f)));
    }
    if (text[at] == ',' && is_digit(text[at + 1])) text[at] = '.';
    const bool before_sign = text[at + 1] == '+' || text[at + 1] == '-';
    if (text[at] == 'D' && before_sign) text[at] = 'E';
  }
  return text;
}

bool may_group_thousands(std::string_view cell, char mark) {
  cell.remove_prefix(std::min(cell.find_first_of("0123456789"), cell.size()));
  const size_t at = cell.find(mark);
  return at <= 3 && cell[0] != '0' && cell.size() == at + 4 && is_integer_text(cell.substr(at + 1));
}

bool resembles_value(std::string_view cell) {
  const std::string text = lower_case(plain_spelling(cell));
  const size_t start = text.find_first_not_of("+-.,$('\"=<>~");
  // Words after a number make a title: "2024 results".
  const auto letters =
      std::count_if(text.begin(), text.end(), [](char c) { return c >= 'a' && c <= 'z'; });
  return (start != text.npos && is_digit(text[start]) && letters <= 3) || is_value(text) ||
         starts_with_spreadsheet_error(cell) ||
         std::find(kMissingMarks.begin(), kMissingMarks.end(), text) != kMissingMarks.end();
}

RowSummary summarise_row(std::string_view line, char separator) {
  RowSummary row;
  CellCursor cursor(line, separator);
  for (Cell cell; cursor.next(cell); ++row.cells) {
    if (cell.text.empty()) continue;
    const bool value = is_value(plain_spelling(cell.text));
    if (row.filled++ == 0) row.starts_with_value = value;
    if (value) ++row.values;
    if (value || resembles_value(cell.text)) ++row.resembling;
    if (cell.text.find(',') != line.npos) ++row.with_comma;
    if (!value && !row.first_word) row.first_word = cell;
  }
  return row;
}

char detect_separator(std::string_view line) {
  std::optional<char> first_found;
  for (const char separator : {'\t', ';', ',', ' '}) {
    const RowSummary row = summarise_row(trim(line), separator);
    if (row.cells < 2) continue;
    // Spaces lose to another separator, which may have empty cells or "1 234" between it, unless
    // that is the comma in every cell of "1,5 2,5".
    if (separator == ' ' && first_found && (first_found != ',' || row.with_comma != row.cells)) {
      break;
    }
    if (!row.first_word) return separator;
    if (!first_found) first_found = separator;
  }
  return first_found.value_or('\t');
}

}  // namespace tensorctl
