// One line of a table: its comment, its cells, and what separates them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tensorctl {

struct Cell {
  std::string_view text;  // without quotes and surrounding blanks
  bool quoted = false;
  std::int64_t column = 0;  // from 1
};

// A space as the separator stands for any run of blanks.
class CellCursor {
 public:
  CellCursor(std::string_view line, char separator) : rest_(line), separator_(separator) {}

  // False after the last cell.
  bool next(Cell& cell);

 private:
  std::string_view rest_;
  char separator_;
  std::int64_t column_ = 0;
  bool done_ = false;
};

std::string_view without_comment(std::string_view line);

// Whether the line has nothing but separators, blanks and empty quotes.
bool is_empty_row(std::string_view line);

// With a point for a decimal comma, E for the D of Fortran's exponents, and ASCII for a typographic
// minus and full-width digits.
std::string plain_spelling(std::string_view cell);

// Whether `mark` may as well set off thousands as decimals: "1,234", but not "0,234" or "1,23".
bool may_group_thousands(std::string_view cell, char mark);

// Whether the cell is a value, a mistyped one, or a mark for a missing one.
bool resembles_value(std::string_view cell);

struct RowSummary {
  std::int64_t cells = 0;
  std::int64_t filled = 0;  // cells that are not empty
  std::int64_t values = 0;
  std::int64_t resembling = 0;  // see resembles_value
  std::int64_t with_comma = 0;
  bool starts_with_value = false;
  std::optional<Cell> first_word;  // the first filled cell that is no value
};
RowSummary summarise_row(std::string_view line, char separator);

// A tab for a line of one cell.
char detect_separator(std::string_view line);

}  // namespace tensorctl
