// The two forms of a report: a table for people, and a JSON object a line.
#pragma once

#include <string>
#include <vector>

#include "report/console.h"
#include "tensorctl/json.h"

namespace tensorctl::cmd {

class Table {
 public:
  enum class Tone { kPlain, kWarning, kAlarm };

  // A title that starts with '>' is that of a column aligned to the right.
  explicit Table(const std::vector<std::string>& titles);

  // Cells may hold any bytes.
  void add(const std::vector<std::string>& cells, Tone tone = Tone::kPlain);

  // On a terminal that is too narrow, hides as many as it must of the `spare` columns, in their
  // order, and then shortens the names. Long text in the last column wraps.
  void fit(const std::vector<std::string>& spare);

  void print(Console& console) const;

 private:
  struct Column {
    std::string title;
    bool right = false;
    size_t width = 0;
    bool hidden = false;
    bool shortened = false;
  };

  std::vector<Column> columns_;
  bool wraps_ = false;
  std::vector<Tone> tones_;
  std::vector<std::string> rows_;  // cells end with a tab, which no printable cell holds
};

// An object that starts with "file" and "name".
JsonObject identify(const std::string& file, const std::string& name);

Option json_option(bool& target);

// To three significant digits, for a table; "-" for NaN.
std::string rounded(double value);

// Totals of sizes that headers claim stop at the highest value rather than wrap.
std::int64_t saturating_add(std::int64_t a, std::int64_t b);

}  // namespace tensorctl::cmd
