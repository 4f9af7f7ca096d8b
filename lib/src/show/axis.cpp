#include "show/axis.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace tensorctl {
namespace {

// The span of two finite float64 values may overflow float64.
using Wide = long double;

int exponent_of(Wide value) { return static_cast<int>(std::floor(std::log10(value))); }

// With digits down to the size of `detail`, and at least `fewest`.
std::string number_text(const Axis& axis, Wide value, Wide detail, int fewest) {
  constexpr Wide kLongestInteger = 1e12;
  if (value == 0) return "0";
  if (value == std::floor(value) && std::abs(value) < (axis.whole ? kLongestInteger : 1e6)) {
    return std::to_string(static_cast<std::int64_t>(value));
  }
  const int digits = exponent_of(std::abs(value)) - exponent_of(detail) + 1;
  return fmt::format("{:.{}g}", static_cast<double>(value), std::clamp(digits, fewest, 17));
}

// The least of 1, 2 or 5 times a power of ten that is at least `least`.
Wide round_step(Wide least) {
  const Wide power = std::pow(Wide{10}, exponent_of(least));
  for (const int factor : {1, 2, 5}) {
    if (power * factor >= least) return power * factor;
  }
  return power * 10;
}

}  // namespace

std::int64_t Tick::pixel(std::int64_t length) const {
  return std::min(length - 1, static_cast<std::int64_t>(place * static_cast<double>(length)));
}

double Axis::place_of(double value) const {
  if (log) return std::log1p(value) / std::log1p(high);
  return static_cast<double>(std::clamp<Wide>((Wide{value} - low) / (Wide{high} - low), 0, 1));
}

std::vector<Tick> Axis::ticks(std::int64_t most) const {
  most = std::max<std::int64_t>(most, 1);
  std::vector<Tick> found;
  if (log) {
    const int decades = exponent_of(high);
    for (std::int64_t decade = 0; decade <= decades; decade += decades / most + 1) {
      const double value = std::pow(10.0, static_cast<double>(decade));
      found.push_back({place_of(value), label(value)});
    }
    return found;
  }
  const Wide step = std::max(round_step((Wide{high} - low) / most), Wide{whole ? 1.0 : 0.0});
  // The slack keeps a tick on an end, such as 0.3, that rounding would put just outside.
  constexpr Wide kSlack = 1e-6;
  const Wide first = std::ceil(low / step - kSlack);
  const Wide last = std::floor(std::min(high, last_tick) / step + kSlack);
  for (std::int64_t i = 0; i <= most && first + i <= last; ++i) {
    const Wide value = (first + i) * step;
    found.push_back({place_of(static_cast<double>(value)), number_text(*this, value, step, 4)});
  }
  return found;
}

std::vector<Tick> Axis::ticks_across(std::int64_t characters) const {
  for (std::int64_t most = std::min<std::int64_t>(characters / 4, 12); most > 1; --most) {
    std::vector<Tick> found = ticks(most);
    if (found.size() < 2) return found;
    const double apart = (found[1].place - found[0].place) * static_cast<double>(characters);
    if (apart >= static_cast<double>(widest_label(found) + 2)) return found;
  }
  return ticks(1);
}

std::string Axis::label(double value) const {
  return number_text(*this, value, (Wide{high} - low) / 10, 4);
}

std::int64_t widest_label(const std::vector<Tick>& ticks) {
  std::int64_t widest = 0;
  for (const Tick& tick : ticks) widest = std::max(widest, std::ssize(tick.label));
  return widest;
}

}  // namespace tensorctl
