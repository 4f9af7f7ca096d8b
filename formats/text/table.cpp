#include "text/table.h"

#include <algorithm>

#include "core/strings.h"
#include "text/cells.h"
#include "text/numbers.h"
#include "text/row_labels.h"

namespace tensorctl {
namespace {

constexpr size_t kMaxLineBytes = 64 << 20;
constexpr size_t kMaxHeadings = 1000;

// A title or header row, kept until the first row of numbers shows how to judge it.
struct Heading {
  std::string text;
  int64_t line = 0;
};

// How a point or a comma has been used within numbers.
struct MarkUse {
  std::string first;  // empty if it has not
  Place place;
  bool surely_decimal = false;
};

// Fortran leaves the E out of an exponent of three digits. "2.5-100" may as well be a range.
bool lacks_exponent_letter(std::string_view cell) {
  const size_t sign = cell.find_last_of("+-");
  return sign != cell.npos && sign + 4 == cell.size() && is_integer_text(cell.substr(sign)) &&
         cell.find('.') < sign && parse_real(cell.substr(0, sign));
}

std::string_view remedy_for(std::string_view cell, std::string_view otherwise) {
  if (lacks_exponent_letter(cell)) {
    return "if it is Fortran's form of a three-digit exponent, put an E before that sign, or write "
           "with a format such as ES15.7E3";
  }
  const bool grouped = is_digit(cell.back()) &&
                       cell.find_first_not_of("+-0123456789.,'_ \xc2\xa0\xe2\x80\xaf") == cell.npos;
  if (grouped) return "write it without thousands separators, and use one separator between cells";
  return otherwise;
}

class TableParser {
 public:
  TableParser(TextInput& input, Values& values, const Reading& reading)
      : input_(input), values_(values), reading_(reading) {}

  Shape parse() {
    if (!find_first_row()) return {0};
    first_line_ = line_number_;
    const std::string first_row(line_.substr(0, kMaxValueBytes));
    add_row();
    check_headings();
    while (next_row()) add_row();
    check_marks();
    note_doubts(first_row);
    return columns_ == 1 ? Shape{rows_} : Shape{rows_, columns_};
  }

 private:
  bool next_line() {
    size_t end = input_.window().find('\n');
    while (end == line_.npos) {
      const size_t searched = input_.window().size();
      if (searched > kMaxLineBytes) {
        fail(ErrorKind::kLimit,
             "line {} is longer than the limit of 64 MiB; write one value a line and pass "
             "`ReadOptions::shape`, or use JSON",
             line_number_ + 1);
      }
      if (!input_.extend()) break;
      end = input_.window().find('\n', searched);
    }
    if (input_.window().empty()) return false;
    line_ = input_.window().substr(0, end);
    input_.consume(line_.size() + (end == line_.npos ? 0 : 1));
    ++line_number_;
    return true;
  }

  bool next_row() {
    if (waiting_.line != 0) {
      line_number_ = std::exchange(waiting_.line, 0);
      line_ = waiting_.text;
      return !line_.empty();
    }
    int64_t blank_line = 0;
    while (next_line()) {
      // This is how pandas writes a missing value in a single column.
      const bool empty_quotes = line_ == "\"\"";
      if (empty_quotes && columns_ == 1) fail_empty(1);
      if (empty_quotes || (line_.empty() && rows_ > 0)) blank_line = line_number_;
      line_ = without_comment(line_);
      if (is_empty_row(line_)) continue;
      if (inner_blank_line_ == 0) inner_blank_line_ = blank_line;
      return true;
    }
    return false;
  }

  // Passes over headings. False if there is nothing else, and ReadOptions::shape allows for that.
  bool find_first_row() {
    size_t heading_bytes = 0;
    while (headings_.size() < kMaxHeadings && heading_bytes < kMaxLineBytes && next_row()) {
      if (line_.size() == 5 && line_.starts_with("sep=")) {  // Excel's way to name the separator
        separator_ = line_[4];
        separator_is_named_ = true;
        continue;
      }
      if (!separator_is_named_) separator_ = detect_separator(line_);
      if (!headings_.empty()) labels_ = row_labels(headings_.back().text, line_, separator_);
      if (labels_ != RowLabels::kNone) return true;
      if (!headings_.empty() && numbers_its_columns(headings_.back().text, separator_)) {
        return take_heading_as_row();
      }
      const bool is_data = !summarise_row(line_, separator_).first_word;
      if (is_data && !numbers_its_columns(line_, separator_)) return true;
      headings_.push_back({std::string(line_), line_number_});
      heading_bytes += line_.size();
    }
    if (!headings_.empty() && numbers_its_columns(headings_.back().text, separator_)) {
      line_ = {};
      return take_heading_as_row();
    }
    if (headings_.empty() && reading_.options.shape) return false;
    fail_without_rows();
  }

  // No labels came below ",0,1", so that was data beside a margin. The current line waits.
  bool take_heading_as_row() {
    waiting_ = {std::string(line_), line_number_};
    replayed_ = std::move(headings_.back().text);
    line_ = replayed_;
    line_number_ = headings_.back().line;
    headings_.pop_back();
    return true;
  }

  // Blames the first of the rows that come closest to being data.
  [[noreturn]] void fail_without_rows() const {
    std::optional<Cell> word;
    int64_t line = 0;
    int64_t most = -1;
    for (const Heading& heading : headings_) {
      const RowSummary row = summarise_row(
          heading.text, separator_is_named_ ? separator_ : detect_separator(heading.text));
      if (!row.first_word || row.resembling <= most) continue;
      word = row.first_word;
      line = heading.line;
      most = row.resembling;
    }
    if (!word) {
      fail(ErrorKind::kBadInput,
           "the text has no rows of numbers; check the export, or pass `ReadOptions::shape=0` if "
           "it is meant to be empty");
    }
    constexpr std::string_view kRemedy =
        "remove any columns of text, units and thousands separators";
    fail_at({line, word->column}, "{} is not a number, and no row has only numbers; {}",
            quote(word->text),
            lacks_exponent_letter(word->text) ? remedy_for(word->text, kRemedy) : kRemedy);
  }

  // A row with a typo must not pass for a heading.
  void check_headings() const {
    if (headings_.empty()) return;
    const bool labelled = labels_ != RowLabels::kNone;
    for (const Heading& heading :
         std::span(headings_).first(headings_.size() - (labelled ? 1 : 0))) {
      const RowSummary row = summarise_row(heading.text, separator_);
      const bool fits = row.filled == columns_ || (row.cells == columns_ && row.values > 0);
      if (!row.first_word ||
          !(fits ? row.resembling > 0 : row.starts_with_value && separator_ != ' ')) {
        continue;
      }
      fail_at({heading.line, row.first_word->column},
              "{} is not a number, but the row looks like data; {}", quote(row.first_word->text),
              remedy_for(row.first_word->text,
                         "correct it, or start the line with # if it is a header"));
    }
    check_named_columns_are_filled();
    note(reading_.context, "{}: skipped {} of title or header, from line {}: {}",
         reading_.source.name(), counted(std::ssize(headings_), "row"), headings_[0].line,
         quote(headings_[0].text));
    if (labelled) {
      note(reading_.context,
           "{}: skipped the first column, which has no name and so holds row labels, as pandas and "
           "R write them; if it is data, name it in the header",
           reading_.source.name());
    }
  }

  // An empty column under a name is missing data, and no margin.
  void check_named_columns_are_filled() const {
    const RowSummary header = summarise_row(headings_.back().text, separator_);
    if (header.filled > columns_ && header.cells == summarise_row(line_, separator_).cells) {
      fail_empty(first_column_ > 1 && labels_ == RowLabels::kNone ? 1 : first_column_ + columns_);
    }
  }

  // Empty columns to the left and the right of the table are margins.
  void add_row() {
    int64_t count = 0;
    CellCursor cursor(line_, separator_);
    if (Cell label; labels_ != RowLabels::kNone && cursor.next(label)) check_label(label);
    for (Cell cell; cursor.next(cell);) {
      if (cell.text.empty()) continue;
      if (first_column_ == 0) first_column_ = cell.column;
      if (cell.column < first_column_) {
        fail_at({first_line_, cell.column},
                "the cell is empty, unlike that on line {}; write nan for a missing value, or "
                "remove a header row and an index column",
                line_number_);
      }
      if (cell.column > first_column_ + count) fail_empty(first_column_ + count);
      add_cell(cell);
      ++count;
    }
    if (rows_++ == 0) columns_ = count;
    if (count != columns_) fail_ragged(count);
  }

  void check_label(const Cell& label) {
    first_column_ = 2;
    if (labels_ != RowLabels::kCounting || label.text == std::to_string(rows_ + 1)) return;
    fail_at({line_number_, 1},
            "the header on line {} is one name short, as above R's row labels, but {} is not the "
            "row's number; name the first column if it is data, or give it an empty name",
            headings_.back().line, quote(label.text));
  }

  void add_cell(const Cell& cell) {
    const Place place{line_number_, cell.column};
    if (values_.add(cell.text, place)) {
      if (!points_.surely_decimal) {
        record_mark(points_, '.', cell);
        has_bare_integer_ = has_bare_integer_ || is_integer_text(cell.text);
      }
      if (zero_padded_.line == 0 && cell.column > first_column_ && !cell.quoted &&
          cell.text.size() > 1 && cell.text[0] == '0' && is_digit(cell.text[1])) {
        zero_padded_ = place;
      }
      return;
    }
    // Below a lone number, "2,5" may as well be two cells.
    if (columns_ == 1 && !separator_is_named_ && separator_ == '\t' && !cell.quoted) {
      const RowSummary row = summarise_row(line_, detect_separator(line_));
      if (row.values > 1) fail_ragged(row.filled);
    }
    if (!values_.add(plain_spelling(cell.text), place)) {
      fail_not_a_number(
          cell.text, place,
          remedy_for(
              cell.text,
              "correct it, write nan for a missing value, or start the line with # to skip it"));
    }
    record_mark(commas_, ',', cell);
    record_mark(points_, '.', cell);
  }

  void record_mark(MarkUse& use, char mark, const Cell& cell) const {
    if (use.surely_decimal || cell.text.find(mark) == cell.text.npos) return;
    if (use.first.empty()) use = {std::string(cell.text), {line_number_, cell.column}};
    use.surely_decimal = !may_group_thousands(cell.text, mark);
  }

  void check_marks() const {
    if (!commas_.first.empty() && !points_.first.empty()) {
      fail_at(commas_.place,
              "{} has a comma, but {} on line {} has a point; use one decimal mark, and no "
              "thousands separators",
              quote(commas_.first), quote(points_.first), points_.place.line);
    }
    // Semicolons go with decimal commas, and other separators with decimal points.
    const MarkUse& unusual = separator_ == ';' ? points_ : commas_;
    const std::optional<DType>& dtype = reading_.options.dtype;
    if (unusual.first.empty() || unusual.surely_decimal) return;
    if (dtype && dtype->kind() == DTypeKind::kFloat) return;
    fail_at(unusual.place,
            "{} is ambiguous, as its {} may mark decimals or thousands; pass "
            "`ReadOptions::dtype=float64` for decimals, or save it without thousands separators",
            quote(unusual.first), separator_ == ';' ? "point" : "comma");
  }

  // Where the usual reading has been taken, but the text hints at another.
  void note_doubts(std::string_view first_row) const {
    const auto say = [&](const std::string& text) {
      note(reading_.context, "{}: {}", reading_.source.name(), text);
    };
    if (columns_ == 1 && inner_blank_line_ != 0) {
      say(fmt::format("skipped empty rows, such as line {}; write nan if a value is missing there",
                      inner_blank_line_));
    }
    if (has_bare_integer_ && !points_.first.empty() && !points_.surely_decimal &&
        !reading_.options.dtype) {
      say(
          fmt::format("the point in {} on line {} is read as a decimal point; if it sets off "
                      "thousands, save the file without such separators",
                      quote(points_.first), points_.place.line));
    }
    if (labels_ == RowLabels::kNone && !headings_.empty() && first_row.starts_with("1 ") &&
        summarise_row(headings_.back().text, ' ').cells == columns_ - 1) {
      say("the first column is read as data; if it holds R's row labels, write the table with "
          "row.names=FALSE");
    }
    if (separator_is_named_) return;
    const bool under_one_name =
        !headings_.empty() && summarise_row(headings_.back().text, ',').cells == 1;
    if (separator_ == ',' && columns_ == 2 && points_.first.empty() &&
        (under_one_name || zero_padded_.line != 0)) {
      say("read as two columns; if it is one with decimal commas, put the line 'sep=;' first");
    } else if (zero_padded_.line != 0 && (separator_ == ',' || separator_ == ' ')) {
      say(
          fmt::format("line {}, column {} starts with 0 and is read as a number of its own; if it "
                      "is part of the one before, remove the thousands separators",
                      zero_padded_.line, zero_padded_.column));
    }
    if (headings_.empty() && columns_ > 1 && !points_.first.empty() && numbers_columns(first_row)) {
      say("the first row counts up from 0 and is read as data; if it is a header, start it with #");
    }
  }

  // Whether the row is "0,1,2", the header that pandas gives unnamed columns.
  bool numbers_columns(std::string_view row) const {
    CellCursor cursor(row, separator_);
    for (Cell cell; cursor.next(cell) && cell.column < 100;) {
      if (cell.text != std::to_string(cell.column - 1)) return false;
    }
    return true;
  }

  [[noreturn]] void fail_empty(int64_t column) const {
    fail_at({line_number_, column}, "the cell is empty; write nan for a missing value");
  }

  [[noreturn]] void fail_ragged(int64_t count) const {
    const bool may_be_decimal = std::min(count, columns_) == 1 && std::max(count, columns_) == 2 &&
                                (separator_ == ',' || line_.find(',') != line_.npos);
    fail_at({line_number_, first_column_ + std::min(count, columns_)},
            "the row has {}, but earlier rows have {}; make all rows equally long, with nan for a "
            "missing value{}",
            counted(count, "value"), columns_,
            may_be_decimal ? ", or put the line 'sep=;' first if the commas mark decimals" : "");
  }

  TextInput& input_;
  Values& values_;
  const Reading& reading_;

  std::string_view line_;
  int64_t line_number_ = 0;
  char separator_ = '\t';
  bool separator_is_named_ = false;
  std::vector<Heading> headings_;
  RowLabels labels_ = RowLabels::kNone;
  std::string replayed_;  // these two are for take_heading_as_row
  Heading waiting_;
  int64_t first_line_ = 0;  // of the numbers
  int64_t first_column_ = 0;
  int64_t columns_ = 0;
  int64_t rows_ = 0;

  MarkUse points_, commas_;
  bool has_bare_integer_ = false;  // tracked until a point is surely decimal
  Place zero_padded_;              // the first cell like the "050" of "1,050"
  int64_t inner_blank_line_ = 0;
};

}  // namespace

Shape parse_table(TextInput& input, Values& values, const Reading& reading) {
  return TableParser(input, values, reading).parse();
}

}  // namespace tensorctl
