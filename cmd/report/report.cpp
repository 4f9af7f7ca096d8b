#include "report/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

// One very long cell should not push every other row off the screen.
constexpr size_t kWidestColumn = 120;
constexpr size_t kNarrowestText = 18;

// Lines of at most `width`, broken after a space or a comma where there is one.
std::string wrapped(std::string_view text, size_t width, size_t indent) {
  std::string lines;
  while (text.size() > width && display_width(first_bytes(text, 4 * width + 4)) > width) {
    std::string_view line = first_bytes(text, width);
    if (const size_t end = line.find_last_of(" ,"); end != line.npos)
      line = line.substr(0, end + 1);
    text.remove_prefix(line.size());
    lines.append(line.ends_with(' ') ? line.substr(0, line.size() - 1) : line)
        .append("\n")
        .append(indent, ' ');
  }
  return lines.append(text);
}

}  // namespace

Table::Table(const std::vector<std::string>& titles) {
  std::vector<std::string> cells;
  for (const std::string& title : titles) {
    const bool right = title.starts_with('>');
    cells.push_back(title.substr(right ? 1 : 0));
    columns_.push_back({cells.back(), right});
  }
  add(cells);
}

void Table::add(const std::vector<std::string>& cells, Tone tone) {
  std::string& row = rows_.emplace_back();
  tones_.push_back(tone);
  for (size_t i = 0; i < cells.size(); ++i) {
    const std::string cell = printable(cells[i]);
    size_t& width = columns_.at(i).width;
    width = std::max(width, std::min(display_width(cell), kWidestColumn));
    row += cell + '\t';
  }
  row.shrink_to_fit();
}

void Table::fit(const std::vector<std::string>& spare) {
  const std::optional<Window> window = Console::window();
  if (!window) return;
  Column& last = columns_.back();
  const size_t text_width = last.width;
  if (!last.right && columns_.size() > 1) last.width = std::min(last.width, kNarrowestText);
  const auto used = [&] {
    size_t total = 0;
    for (const Column& c : columns_) total += c.hidden || c.width == 0 ? 0 : c.width + 2;
    return total;
  };
  const size_t room = window->columns + 2;
  const auto excess = [&] { return used() - std::min(used(), room); };
  for (const std::string& title : spare) {
    for (Column& column : columns_) column.hidden |= column.title == title && excess() > 0;
  }
  constexpr size_t kNarrowestName = 14;
  for (const std::string_view title : {"file", "name", "prefix", "key"}) {
    for (Column& column : columns_) {
      if (column.title != title || column.width <= kNarrowestName || excess() == 0) continue;
      column.width -= std::min(excess(), column.width - kNarrowestName);
      column.shortened = true;
    }
  }
  wraps_ = last.width < text_width;
  if (wraps_) last.width += room - std::min(used(), room);
}

void Table::print(Console& console) const {
  constexpr std::array<std::string_view, 3> kColours = {"", "\x1b[33m", "\x1b[1;31m"};
  for (size_t row = 0; row < rows_.size(); ++row) {
    std::string line;
    std::string_view rest = rows_[row];
    for (const Column& column : columns_) {
      if (rest.empty()) break;
      std::string cell(rest.substr(0, rest.find('\t')));
      rest.remove_prefix(cell.size() + 1);
      if (column.hidden) continue;
      if (column.shortened) cell = shortened(cell, column.width);
      if (wraps_ && &column == &columns_.back()) {
        line += wrapped(cell, column.width, display_width(line));
        continue;
      }
      const std::string gap(column.width - std::min(column.width, display_width(cell)), ' ');
      line += (column.right ? gap + cell : cell + gap) + "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    const std::string_view colour =
        row == 0 ? "\x1b[1m" : kColours.at(static_cast<size_t>(tones_[row]));
    console.print(console.colour() && !colour.empty() ? fmt::format("{}{}\x1b[0m\n", colour, line)
                                                      : line + "\n");
  }
}

JsonObject identify(const std::string& file, const std::string& name) {
  return JsonObject().text("file", file).text("name", name);
}

Option json_option(bool& target) { return flag("--json", "Print one JSON object a line", target); }

std::string rounded(double value) {
  if (std::isnan(value)) return "-";
  const double size = std::fabs(value);
  if (size >= 999.5 && size < 1e6) return fmt::format("{:.0f}", value);
  return size > 0 && size < 1e-3 ? fmt::format("{:.1e}", value) : fmt::format("{:.3g}", value);
}

std::int64_t saturating_add(std::int64_t a, std::int64_t b) {
  return std::min(a, std::numeric_limits<std::int64_t>::max() - b) + b;
}

}  // namespace tensorctl::cmd
