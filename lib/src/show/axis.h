// Scales, and the round numbers that label them.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

namespace tensorctl {

struct Tick {
  double place = 0;  // from 0 to 1
  std::string label;

  // Which of `length` pixels it is on.
  std::int64_t pixel(std::int64_t length) const;
};

struct Axis {
  double low = 0;
  double high = 1;     // above `low`
  bool whole = false;  // ticks are integers
  bool log = false;    // for counts: `low` is 0, and places go by log(1 + value)
  double last_tick = std::numeric_limits<double>::infinity();

  // From 0 to 1; a value beyond an end is at that end.
  double place_of(double value) const;
  // Ascending, and about `most` at most.
  std::vector<Tick> ticks(std::int64_t most) const;
  // As many as fit side by side in that many characters.
  std::vector<Tick> ticks_across(std::int64_t characters) const;
  // In few digits, but enough to tell the ends apart.
  std::string label(double value) const;
};

std::int64_t widest_label(const std::vector<Tick>& ticks);

}  // namespace tensorctl
