// The first column of a table that pandas or R wrote, which names the rows and is no data.
#pragma once

#include <string_view>

namespace tensorctl {

enum class RowLabels {
  kNone,
  kAny,
  kCounting,  // only their being 1, 2, 3 ... tells them from data below a title
};

// What `header` and the `row` below it show. The rest of such a row is all values.
RowLabels row_labels(std::string_view header, std::string_view row, char separator);

// Whether the line is ",0,1,2", the header that pandas gives to columns without names.
bool numbers_its_columns(std::string_view line, char separator);

}  // namespace tensorctl
