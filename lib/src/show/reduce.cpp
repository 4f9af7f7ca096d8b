#include "show/reduce.h"

#include <algorithm>
#include <cmath>

#include "core/checked.h"
#include "core/scalar.h"
#include "kernels/cast.h"
#include "ops/values/elements.h"
#include "pipeline/scan.h"
#include "pipeline/spool.h"

namespace tensorctl {
namespace {

constexpr int64_t kStrip = 1024;  // stays in the first-level cache
constexpr size_t kLanes = 4;
// Bounds the tallies of one block, should each element have its own.
constexpr int64_t kMostTalliesInBlock = 1 << 15;

// Hands a block's values to `visit` as spans of float64.
template <typename Visit>
void for_each_strip(const DType& dtype, Bytes block, const Visit& visit) {
  const DType part = part_of(dtype);
  const DType float64 = builtin_dtype("float64");
  const int64_t parts = dtype.kind() == DTypeKind::kComplex ? 2 : 1;
  const int64_t width = dtype.row().width();
  std::array<double, 2 * kStrip> strip{};
  auto* out = reinterpret_cast<uint8_t*>(strip.data());
  while (!block.empty()) {
    const int64_t count = std::min(kStrip, std::ssize(block) / width);
    if (part == float64) {
      std::memcpy(out, block.data(), count * width);
    } else {
      cast_elements(part, float64, Overflow::kAllow, block.data(), out, count * parts);
    }
    for (int64_t i = 0; parts == 2 && i < count; ++i) {
      strip[i] = magnitude(strip[2 * i], strip[2 * i + 1]);
    }
    visit(std::span<const double>(strip.data(), count));
    block = block.subspan(count * width);
  }
}

void add_one(Tally& tally, double value) {
  if (!std::isfinite(value)) {
    ++tally.specials[std::isnan(value) ? kNan : value > 0 ? kPlusInfinity : kMinusInfinity];
    return;
  }
  tally.sum += value;
  tally.min = std::min(tally.min, value);
  tally.max = std::max(tally.max, value);
  ++tally.finite;
}

// Takes a multiple of kLanes values without testing each. Declines if a sum shows that one of them
// was not finite, or overflowed.
bool add_finite(Tally& tally, std::span<const double> values) {
  std::array<double, kLanes> sum{};
  std::array<double, kLanes> min{};
  std::array<double, kLanes> max{};
  min.fill(tally.min);
  max.fill(tally.max);
  for (size_t i = 0; i < values.size(); i += kLanes) {
#pragma GCC unroll 4
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const double value = values[i + lane];
      sum[lane] += value;
      min[lane] = min[lane] < value ? min[lane] : value;
      max[lane] = max[lane] > value ? max[lane] : value;
    }
  }
  const double total = (sum[0] + sum[1]) + (sum[2] + sum[3]);
  if (!std::isfinite(total)) return false;
  tally.sum += total;
  tally.min = std::min({min[0], min[1], min[2], min[3]});
  tally.max = std::max({max[0], max[1], max[2], max[3]});
  tally.finite += std::ssize(values);
  return true;
}

void scan_values(const Tensor& tensor, Job job, const Context& context) {
  job.unit = tensor.dtype.row().width();
  scan(context, {&tensor, 1}, [&](size_t) { return job; });
}

void choose_edges(Histogram& histogram, ValueRange range, int64_t bins) {
  const long double span = static_cast<long double>(range.high) - range.low;
  for (int64_t i = 0; i < bins; ++i) {
    histogram.edges.push_back(static_cast<double>(range.low + span * i / bins));
  }
  histogram.edges.push_back(range.high);
}

// Bins of a fractional width would hold unequal numbers of integers, and look like a comb.
void choose_whole_edges(Histogram& histogram, const Tally& total, int64_t most_bins) {
  const auto values = static_cast<int64_t>(total.max - total.min) + 1;
  const int64_t width = ceil_div(values, most_bins);
  for (int64_t i = 0; i <= ceil_div(values, width); ++i) {
    histogram.edges.push_back(total.min - 0.5 + static_cast<double>(i * width));
  }
  histogram.whole = true;
}

// `counts` has a place for what is below the edges, one for each bin, and one for what is above.
void count_into(std::vector<int64_t>& counts, std::span<const double> edges,
                std::span<const double> values) {
  const int64_t last = std::ssize(edges) - 2;
  const double low = edges.front();
  const double high = edges.back();
  const double scale = static_cast<double>(last + 1) / (high / 2 - low / 2);
  for (const double value : values) {
    if (!(value >= low && value <= high)) {
      if (std::isfinite(value)) ++(value < low ? counts.front() : counts.back());
      continue;
    }
    // Halves cannot overflow. This is only a guess, and the edges have the last word.
    const double guess = (value / 2 - low / 2) * scale;
    int64_t bin = guess < static_cast<double>(last) ? static_cast<int64_t>(guess) : last;
    while (value < edges[bin]) --bin;
    while (bin < last && value >= edges[bin + 1]) ++bin;
    ++counts[bin + 1];
  }
}

// Counts into the edges, if there are any yet.
void histogram_pass(Histogram& histogram, const Tensor& tensor, const PayloadPtr& values,
                    bool wants_total, const Context& context) {
  const size_t places = histogram.edges.empty() ? 0 : histogram.edges.size() + 1;
  std::vector<int64_t> all(places);
  const auto process = [&](const Block& block, Workspace&) -> Commit {
    Tally tally;
    std::vector<int64_t> counts(places);
    for_each_strip(tensor.dtype, block.bytes, [&](std::span<const double> strip) {
      if (wants_total) tally.add(strip);
      if (places > 0) count_into(counts, histogram.edges, strip);
    });
    return [&, tally, counts = std::move(counts)] {
      histogram.total.add(tally);
      for (size_t i = 0; i < places; ++i) all[i] += counts[i];
    };
  };
  scan_values(tensor, {.payload = values, .process = process}, context);
  if (places == 0) return;
  histogram.below = all.front();
  histogram.above = all.back();
  histogram.counts.assign(all.begin() + 1, all.end() - 1);
}

}  // namespace

void Tally::add(std::span<const double> values) {
  const size_t bulk = values.size() / kLanes * kLanes;
  if (bulk > 0 && add_finite(*this, values.first(bulk))) values = values.subspan(bulk);
  for (const double value : values) add_one(*this, value);
}

void Tally::add(const Tally& other) {
  sum += other.sum;
  min = std::min(min, other.min);
  max = std::max(max, other.max);
  finite += other.finite;
  for (size_t kind = 0; kind < kSpecials; ++kind) specials[kind] += other.specials[kind];
}

double Tally::reduced(Reduction reduction) const {
  if (reduction == Reduction::kMin) return min;
  if (reduction == Reduction::kMax) return max;
  if (reduction == Reduction::kAbsMax) return std::max(std::abs(min), std::abs(max));
  // Without the clamp, rounding would draw a pattern on a constant tensor.
  return std::clamp(static_cast<double>(sum / finite), min, max);
}

unsigned Tally::special_set() const {
  unsigned set = 0;
  for (size_t kind = 0; kind < kSpecials; ++kind) set |= specials[kind] > 0 ? 1U << kind : 0;
  return set;
}

int64_t Cut::cells() const { return ceil_div(extent, step); }

std::vector<Tally> tally_cells(const Tensor& tensor, Cut rows, Cut columns,
                               const Context& context) {
  const int64_t across = columns.cells();
  const int64_t width = tensor.dtype.row().width();
  std::vector<Tally> cells(rows.cells() * across);
  Job job{.payload = values_of(tensor, "plot")};
  job.max_block = std::min<int64_t>(rows.step * columns.step, 64) * kMostTalliesInBlock * width;
  job.process = [&](const Block& block, Workspace&) -> Commit {
    const int64_t first = block.starts[0] / width;
    const int64_t last = first + std::ssize(block.bytes) / width - 1;
    int64_t row = first / columns.extent;
    int64_t column = first % columns.extent;
    // The block's own tallies cover the rows of cells that it touches.
    const int64_t top = row / rows.step;
    std::vector<Tally> own((last / columns.extent / rows.step - top + 1) * across);
    int64_t cell = column / columns.step;
    int64_t left = std::min(columns.step - column % columns.step, columns.extent - column);
    for_each_strip(tensor.dtype, block.bytes, [&](std::span<const double> strip) {
      while (!strip.empty()) {
        const int64_t run = std::min(left, std::ssize(strip));
        own[cell].add(strip.first(run));
        strip = strip.subspan(run);
        column += run;
        left -= run;
        if (left > 0) continue;
        ++cell;
        if (column == columns.extent) {
          column = 0;
          cell = (++row / rows.step - top) * across;
        }
        left = std::min(columns.step, columns.extent - column);
      }
    });
    return [&cells, start = top * across, own = std::move(own)] {
      for (size_t i = 0; i < own.size(); ++i) cells[start + i].add(own[i]);
    };
  };
  scan_values(tensor, std::move(job), context);
  return cells;
}

Histogram histogram_of(const Tensor& tensor, const PlotOptions& options, int64_t usual_bins,
                       const Context& context) {
  constexpr double kLargestWhole = 0x1p51;  // float64 has every half up to twice this
  Histogram histogram;
  PayloadPtr values = unordered_values_of(tensor, "plot");
  const int64_t bins = options.bins.value_or(usual_bins);
  if (options.range) {
    choose_edges(histogram, *options.range, bins);
    histogram_pass(histogram, tensor, values, true, context);
    return histogram;
  }
  if (values->access_pattern().once)
    values = with_error_context(tensor, [&] { return spooled(context, values); });
  histogram_pass(histogram, tensor, values, true, context);
  const Tally& total = histogram.total;
  if (total.finite == 0) return histogram;
  if (!options.bins && tensor.dtype.kind() <= DTypeKind::kInteger &&
      total.reduced(Reduction::kAbsMax) < kLargestWhole) {
    choose_whole_edges(histogram, total, bins);
  } else {
    choose_edges(histogram, spread(total.min, total.max), bins);
  }
  histogram_pass(histogram, tensor, values, false, context);
  return histogram;
}

ValueRange spread(double low, double high) {
  if (low < high) return {low, high};
  constexpr double kLargest = std::numeric_limits<double>::max();
  const double margin = low == 0 ? 0.5 : std::max(std::abs(low) / 2, 1 / kLargest);
  return {std::max(low - margin, -kLargest), std::min(high + margin, kLargest)};
}

}  // namespace tensorctl
