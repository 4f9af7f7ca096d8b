#include "text/row_labels.h"

#include "text/cells.h"

namespace tensorctl {
namespace {

Cell first_cell(std::string_view line, char separator) {
  Cell cell;
  CellCursor(line, separator).next(cell);
  return cell;
}

}  // namespace

RowLabels row_labels(std::string_view header, std::string_view row, char separator) {
  const RowSummary names = summarise_row(header, separator);
  const RowSummary cells = summarise_row(row, separator);
  const Cell corner = first_cell(header, separator);
  const Cell label = first_cell(row, separator);
  const bool label_is_value = cells.starts_with_value;
  if (label.text.empty() || cells.filled < 2 ||
      cells.values != cells.filled - (label_is_value ? 0 : 1)) {
    return RowLabels::kNone;
  }
  if (corner.text.empty()) {
    const bool names_the_rest = names.cells == cells.cells && names.filled == names.cells - 1;
    const bool is_header = names.values < names.filled || numbers_its_columns(header, separator);
    return names_the_rest && is_header ? RowLabels::kAny : RowLabels::kNone;
  }

  // R's write.table leaves the corner out. A title is short too, but is seldom in quotes.
  if (names.filled != names.cells || names.cells != cells.cells - 1 || names.resembling > 0) {
    return RowLabels::kNone;
  }
  const bool only_label_is_quoted = label.quoted && !row.ends_with('"');
  if (corner.quoted && only_label_is_quoted) return RowLabels::kAny;
  if (names.cells < 2 || separator == ' ') return RowLabels::kNone;
  if (label.text == "1") return RowLabels::kCounting;
  return resembles_value(label.text) ? RowLabels::kNone : RowLabels::kAny;
}

bool numbers_its_columns(std::string_view line, char separator) {
  CellCursor cursor(line, separator);
  Cell cell;
  while (cursor.next(cell)) {
    if (cell.text != (cell.column == 1 ? "" : std::to_string(cell.column - 2))) return false;
  }
  return cell.column > 1;
}

}  // namespace tensorctl
