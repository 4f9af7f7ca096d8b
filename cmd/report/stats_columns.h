// How inspect shows statistics.
#pragma once

#include "report/report.h"
#include "tensorctl/measure.h"

namespace tensorctl::cmd {

std::string stats_json(const Statistics& statistics, const DType& dtype);

// A terminal also gets a small histogram.
class StatsColumns {
 public:
  void add_titles(std::vector<std::string>& titles) const;

  // `statistics` is null for a tensor that could not be measured.
  void add_cells(const Statistics* statistics, std::vector<std::string>& cells) const;

 private:
  bool histogram_ = Console::window().has_value();
};

// What should catch the eye: "2 NaN, 1 inf", "all zero", or nothing.
struct Finding {
  std::string text;
  Table::Tone tone = Table::Tone::kPlain;
};
Finding finding_in(const Statistics& statistics);

class StatsTotals {
 public:
  void add(const Statistics& statistics);

  // "; 1 with NaN, 2 all zero", or nothing.
  std::string describe() const;

 private:
  std::int64_t with_nan_ = 0;
  std::int64_t with_inf_ = 0;
  std::int64_t all_zero_ = 0;
};

}  // namespace tensorctl::cmd
