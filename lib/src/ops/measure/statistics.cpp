#include <algorithm>
#include <cmath>
#include <limits>

#include "core/checked.h"
#include "core/scalar.h"
#include "kernels/nonzero.h"
#include "ops/measure/strips.h"
#include "ops/values/elements.h"
#include "pipeline/scan.h"
#include "tensorctl/measure.h"

namespace tensorctl {
namespace {

constexpr int64_t kSampled = 1024;
// The square of a float64 may overflow or vanish, so far-out values are counted in other units.
constexpr int kFarExponent = 600;
constexpr double kHuge = 0x1p400;
constexpr double kTiny = 0x1p-400;

// The mean and the spread of some finite values, in units of 2^exponent.
struct Spread {
  int64_t count = 0;
  int exponent = 0;
  double origin = 0;   // one of the values
  double offset = 0;   // the mean, less `origin`; kept apart so that it keeps its digits
  double squares = 0;  // of the distances from the mean

  void raise_exponent(int to) {
    if (to <= exponent) return;
    origin = std::ldexp(origin, exponent - to);
    offset = std::ldexp(offset, exponent - to);
    squares = std::ldexp(squares, 2 * (exponent - to));
    exponent = to;
  }

  // The pairwise update of Chan, Golub and LeVeque.
  void add(Spread other) {
    if (other.count == 0) return;
    if (count == 0) return static_cast<void>(*this = other);
    raise_exponent(other.exponent);
    other.raise_exponent(exponent);
    const double gap = (other.origin - origin) + (other.offset - offset);
    const double share =
        static_cast<double>(other.count) / static_cast<double>(count + other.count);
    offset += gap * share;
    squares += other.squares + gap * gap * share * static_cast<double>(count);
    count += other.count;
  }
};

// What a block, or all the blocks so far, came to.
struct Tally {
  Statistics counts{.min = std::numeric_limits<Exact>::infinity(),
                    .max = -std::numeric_limits<Exact>::infinity()};
  std::vector<double> sample;

  void widen(Exact low, Exact high) {
    counts.min = std::min(counts.min, low);
    counts.max = std::max(counts.max, high);
  }

  void add(const Tally& other) {
    widen(other.counts.min, other.counts.max);
    counts.nan += other.counts.nan;
    counts.inf += other.counts.inf;
    counts.zero += other.counts.zero;
    sample.insert(sample.end(), other.sample.begin(), other.sample.end());
  }
};

template <typename Integer>
void widen_exactly(const uint8_t* in, int64_t count, Tally& tally) {
  auto low = load<Integer>(in);
  Integer high = low;
  for (int64_t i = 1; i < count; ++i) {
    low = std::min(low, load<Integer>(in + 8 * i));
    high = std::max(high, load<Integer>(in + 8 * i));
  }
  tally.widen(low, high);
}

class StripMeasurer {
 public:
  StripMeasurer(const DType& dtype, int64_t elements)
      : dtype_(dtype),
        convert_(part_of(dtype), !fits_float32(dtype)),
        sample_step_(std::max<int64_t>(1, elements / kSampled)) {}

  // `first` is the strip's position in the tensor.
  Spread measure(const uint8_t* in, int64_t first, int64_t count, Tally& tally) {
    std::array<uint8_t, kSumStrip / 8> marks;
    mark_nonzero(dtype_, in, count, marks.data());
    tally.counts.zero += count - count_marks(Bytes(marks).first(ceil_div(count, 8)));

    Reals values =
        dtype_.kind() == DTypeKind::kComplex ? magnitudes(in, count) : convert_(in, count);
    sample(values, first, tally);
    Moments moments = moments_of(values);
    if (!std::isfinite(moments.squares)) {
      values = finite_only(values, tally.counts);
      if (values.count == 0) return {};
      moments = moments_of(values);
    }
    const double reach = std::max(-moments.min, moments.max);
    if (dtype_.kind() == DTypeKind::kInteger && reach >= 0x1p53) {
      (dtype_.row().is_signed ? widen_exactly<int64_t> : widen_exactly<uint64_t>)(in, count, tally);
    } else {
      tally.widen(moments.min, moments.max);
    }

    const int exponent = reach > kHuge ? kFarExponent : reach < kTiny ? -kFarExponent : 0;
    if (exponent != 0 && reach > 0) {
      const double unit = std::ldexp(1.0, -exponent);
      for (int64_t i = 0; i < values.count; ++i) scratch_[i] = values[i] * unit;
      values = in_scratch(values.count);
      moments = moments_of(values);
    }
    const double offset = moments.sum / static_cast<double>(values.count);
    return {values.count, exponent, values[0], offset,
            std::max(0.0, moments.squares - moments.sum * offset)};
  }

 private:
  Reals in_scratch(int64_t count) const {
    return {reinterpret_cast<const uint8_t*>(scratch_.data()), count, true};
  }

  Reals magnitudes(const uint8_t* in, int64_t count) {
    for (int64_t done = 0; done < count; done += kSumStrip / 2) {
      const Reals parts =
          convert_(in + done * dtype_.row().width(), 2 * std::min(kSumStrip / 2, count - done));
      for (int64_t i = 0; i < parts.count; i += 2) {
        scratch_[done + i / 2] = magnitude(parts[i], parts[i + 1]);
      }
    }
    return in_scratch(count);
  }

  Reals finite_only(Reals values, Statistics& counts) {
    int64_t kept = 0;
    int64_t nans = 0;
    for (int64_t i = 0; i < values.count; ++i) {
      const double value = scratch_[kept] = values[i];
      kept += std::isfinite(value) ? 1 : 0;
      nans += std::isnan(value) ? 1 : 0;
    }
    counts.nan += nans;
    counts.inf += values.count - kept - nans;
    return in_scratch(kept);
  }

  // One value from each stretch, at a scattered place: a fixed one could be a single column.
  void sample(Reals values, int64_t first, Tally& tally) const {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    for (int64_t k = first / sample_step_; k * sample_step_ < first + values.count; ++k) {
      const auto scatter = static_cast<int64_t>((static_cast<uint64_t>(k) * kGoldenRatio) >> 20);
      const int64_t i = k * sample_step_ - first + scatter % sample_step_;
      if (i >= 0 && i < values.count && std::isfinite(values[i])) tally.sample.push_back(values[i]);
    }
  }

  const DType& dtype_;
  RealStrip convert_;
  int64_t sample_step_;
  std::array<double, kSumStrip> scratch_;
};

Statistics conclude(const Tally& tally, const Spread& spread) {
  Statistics result = tally.counts;
  result.finite = spread.count;
  if (spread.count == 0) {
    result.min = result.max = result.mean = result.deviation = kUnmeasured;
    return result;
  }
  result.mean = std::ldexp(spread.origin + spread.offset, spread.exponent) + 0.0;
  result.deviation =
      std::ldexp(std::sqrt(spread.squares / static_cast<double>(spread.count)), spread.exponent);
  // In halves, so that the span cannot overflow.
  const double low = static_cast<double>(result.min) / 2;
  const double span = static_cast<double>(result.max) / 2 - low;
  const auto steps = static_cast<double>(result.sketch.size());
  for (const double value : tally.sample) {
    const double step = span > 0 ? (value / 2 - low) / span * steps : 0;
    ++result.sketch.at(static_cast<size_t>(std::clamp(step, 0.0, steps - 1)));
  }
  return result;
}

Job measuring_job(const Tensor& tensor, std::function<void(const Statistics&)> report) {
  struct Total {
    Tally tally;
    Spread spread;
  };
  const auto total = std::make_shared<Total>();
  const int64_t width = tensor.dtype.row().width();
  Job job{.payload = unordered_values_of(tensor, "measuring"), .unit = kSumStrip * width};
  job.process = [total, width, dtype = tensor.dtype, elements = element_count(tensor.shape)](
                    const Block& block, Workspace&) -> Commit {
    StripMeasurer measurer(dtype, elements);
    Tally tally;
    std::vector<Spread> spreads;
    const int64_t count = std::ssize(block.bytes) / width;
    for (int64_t done = 0; done < count; done += kSumStrip) {
      spreads.push_back(measurer.measure(&block.bytes[done * width], block.starts[0] / width + done,
                                         std::min(kSumStrip, count - done), tally));
    }
    return [total, tally = std::move(tally), spreads = std::move(spreads)] {
      total->tally.add(tally);
      for (const Spread& spread : spreads) total->spread.add(spread);
    };
  };
  job.end = [total, report = std::move(report)] { report(conclude(total->tally, total->spread)); };
  return job;
}

}  // namespace

void statistics(std::span<const Tensor> tensors, const Results<Statistics>& results,
                const Context& context) {
  const auto make_job = [&](size_t i) {
    return measuring_job(with_values(tensors[i]),
                         [&, i](const Statistics& result) { results.on_result(i, result); });
  };
  scan(context, tensors, make_job, results.on_error);
}

}  // namespace tensorctl
