#include "report/stats_columns.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

namespace tensorctl::cmd {
namespace {

std::int64_t count_of(const Statistics& s) { return s.finite + s.nan + s.inf; }
bool is_all_zero(const Statistics& s) { return s.zero > 0 && s.zero == count_of(s); }

std::string histogram_of(const Statistics& s) {
  constexpr std::array<std::string_view, 8> kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const int tallest = *std::max_element(s.sketch.begin(), s.sketch.end());
  if (tallest == 0 || s.min == s.max) return "";
  std::string bars;
  // It is only a sample, so even a step that it missed gets the lowest bar.
  for (const int count : s.sketch) bars += kBars.at((count * 7 + tallest / 2) / tallest);
  return bars;
}

// Never 0% or 100% unless it is exactly so.
std::string zero_share(const Statistics& s) {
  if (s.zero == 0 || is_all_zero(s)) return s.zero == 0 ? "0%" : "100%";
  const double share = 100 * static_cast<double>(s.zero) / static_cast<double>(count_of(s));
  return share < 1 ? "<1%" : share > 99 ? ">99%" : fmt::format("{:.0f}%", share);
}

}  // namespace

std::string stats_json(const Statistics& statistics, const DType& dtype) {
  JsonObject object;
  for (const auto& [key, value] : {std::pair("min", statistics.min), {"max", statistics.max}}) {
    if (dtype.kind() != DTypeKind::kInteger || statistics.finite == 0) {
      object.real(key, static_cast<double>(value));
    } else if (value < 0) {
      object.number(key, static_cast<std::int64_t>(value));
    } else {
      object.json(key, std::to_string(static_cast<std::uint64_t>(value)));
    }
  }
  return object.real("mean", statistics.mean)
      .real("std", statistics.deviation)
      .number("nan", statistics.nan)
      .number("inf", statistics.inf)
      .number("zero", statistics.zero)
      .str();
}

void StatsColumns::add_titles(std::vector<std::string>& titles) const {
  titles.insert(titles.end(), {">min", ">max", ">mean", ">std", ">zero"});
  if (histogram_) titles.emplace_back("histogram");
}

void StatsColumns::add_cells(const Statistics* statistics, std::vector<std::string>& cells) const {
  if (statistics == nullptr) {
    cells.insert(cells.end(), 5, "-");
  } else {
    cells.insert(cells.end(),
                 {rounded(static_cast<double>(statistics->min)),
                  rounded(static_cast<double>(statistics->max)), rounded(statistics->mean),
                  rounded(statistics->deviation), zero_share(*statistics)});
  }
  if (histogram_) cells.push_back(statistics != nullptr ? histogram_of(*statistics) : "");
}

Finding finding_in(const Statistics& statistics) {
  if (is_all_zero(statistics)) return {"all zero", Table::Tone::kWarning};
  std::vector<std::string> parts;
  if (statistics.nan > 0) parts.push_back(fmt::format("{} NaN", statistics.nan));
  if (statistics.inf > 0) parts.push_back(fmt::format("{} inf", statistics.inf));
  if (parts.empty()) return {};
  return {fmt::format("{}", fmt::join(parts, ", ")), Table::Tone::kAlarm};
}

void StatsTotals::add(const Statistics& statistics) {
  with_nan_ += statistics.nan > 0 ? 1 : 0;
  with_inf_ += statistics.inf > 0 ? 1 : 0;
  all_zero_ += is_all_zero(statistics) ? 1 : 0;
}

std::string StatsTotals::describe() const {
  std::string text;
  for (const auto& [count, what] :
       {std::pair(with_nan_, "with NaN"), {with_inf_, "with infinity"}, {all_zero_, "all zero"}}) {
    if (count > 0) text += fmt::format("{} {} {}", text.empty() ? ";" : ",", count, what);
  }
  return text;
}

}  // namespace tensorctl::cmd
