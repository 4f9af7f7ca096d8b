#include "show/histogram.h"

#include <algorithm>
#include <cmath>

#include "core/checked.h"
#include "kernels/bins.h"
#include "ops/values/elements.h"
#include "pipeline/derived.h"

namespace tensorctl {
namespace {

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

// The scale on which the edges are the whole numbers. If rounding has moved one too far for that,
// it puts every value on an edge.
BinScale scale_of(std::span<const double> edges) {
  const auto bins = static_cast<int32_t>(edges.size() - 1);
  const BinScale scale{edges.front(), bins / (edges.back() - edges.front()), bins};
  for (int32_t i = 0; i <= bins; ++i) {
    if (!(std::abs(scale.place_of(edges[i]) - i) < BinScale::kMargin / 2)) return {.bins = bins};
  }
  return scale;
}

// The counts of one block: of what is below the edges, of each bin, and of what is above.
class BinCounts {
 public:
  BinCounts(std::span<const double> edges, BinScale scale)
      : edges_(edges), scale_(scale), counts_(edges.size() + 1), quick_(kTurns * edges.size()) {}

  void add(Reals values) {
    std::array<int32_t, kStrip> bins;
    for (int64_t done = 0; done < values.count; done += kStrip) {
      const Reals strip = values.part(done, std::min(kStrip, values.count - done));
      find_bins(strip, scale_, bins.data());
      const auto unsure = std::span(quick_).last(kTurns);
      std::ranges::fill(unsure, 0);
      uint32_t* const quick = quick_.data();
      int64_t i = 0;
      for (; i + kTurns <= strip.count; i += kTurns) {
#pragma GCC unroll 4
        for (int64_t turn = 0; turn < kTurns; ++turn) ++quick[bins[i + turn] * kTurns + turn];
      }
      for (; i < strip.count; ++i) ++quick[bins[i] * kTurns];
      if (std::ranges::max(unsure) == 0) continue;
      for (i = 0; i < strip.count; ++i) {
        if (bins[i] == scale_.bins) add_by_edges(strip[i]);
      }
    }
  }

  void add_to(std::vector<int64_t>& all) const {
    for (size_t i = 0; i < all.size(); ++i) all[i] += counts_[i];
    for (int64_t i = 0; i < scale_.bins * kTurns; ++i) all[i / kTurns + 1] += quick_[i];
  }

 private:
  static constexpr int64_t kStrip = 1024;
  // Neighbours often share a bin, and one counter would make each wait for the one before.
  static constexpr int64_t kTurns = 4;

  void add_by_edges(double value) {
    if (!std::isfinite(value)) return;
    if (value != last_value_) {
      last_value_ = value;
      last_place_ = std::ranges::upper_bound(edges_, value) - edges_.begin();
      if (value == edges_.back()) last_place_ = scale_.bins;
    }
    ++counts_[last_place_];
  }

  std::span<const double> edges_;
  BinScale scale_;
  std::vector<int64_t> counts_;
  std::vector<uint32_t> quick_;  // by find_bins()'s result, and then by turn
  // Sparse data has one value on an edge over and over.
  double last_value_ = std::numeric_limits<double>::quiet_NaN();
  int64_t last_place_ = 0;
};

// Counts into the edges, if there are any yet.
void histogram_pass(Histogram& histogram, const Tensor& tensor, const PayloadPtr& values,
                    bool wants_total, const Context& context) {
  const bool counts = !histogram.edges.empty();
  const BinScale scale = counts ? scale_of(histogram.edges) : BinScale{};
  std::vector<int64_t> all(histogram.edges.size() + 1);
  const auto process = [&](const Block& block, Workspace& workspace) -> Commit {
    Tally tally;
    BinCounts own(histogram.edges, scale);
    for_each_piece(tensor.dtype, block.bytes, workspace, [&](Reals piece) {
      if (wants_total) tally.add(piece);
      if (counts) own.add(piece);
    });
    return [&, tally, own = std::move(own)] {
      histogram.total.add(tally);
      own.add_to(all);
    };
  };
  scan_values(tensor, {.payload = values, .process = process}, context);
  if (!counts) return;
  histogram.below = all.front();
  histogram.above = all.back();
  histogram.counts.assign(all.begin() + 1, all.end() - 1);
}

}  // namespace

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
  values = with_error_context(tensor, [&] { return repeatable(context, values); });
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
