// Every suspect is tried on a sample, and the best few are then confirmed on the whole. Signal is
// measured about the mean, since any order of values near 1000 is close to any other.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "core/fail.h"
#include "core/scalar.h"
#include "ops/compute/fuse.h"
#include "ops/explain/suspects.h"
#include "ops/values/elements.h"
#include "pipeline/derived.h"
#include "pipeline/spool.h"

namespace tensorctl {
namespace {

constexpr int64_t kSampleSize = 2048;
constexpr size_t kMostConfirmed = 3;
// In decibels. What is left must be this far below the signal to count as rounding,
constexpr double kRoundingDb = 30;
// or only this far, if it is within the steps of the dtype or a tolerance passes it.
constexpr double kLeastDb = 10;
// And the suspect must beat doing nothing by this much.
constexpr double kLeastGainDb = 15;
constexpr double kLeastGainWithToleranceDb = 6;
// A pair that is this close as it is differs by rounding, which a line may happen to fit.
constexpr double kHalfPrecisionDb = 55;
// Fits that are better than this count as equal, so that the more likely suspect wins.
constexpr double kBestDb = 50;
constexpr double kEndless = std::numeric_limits<double>::infinity();

double decibels(double signal, double noise) {
  return noise == 0 ? kEndless : 10 * std::log10(signal / noise);
}

double median_of(std::vector<double> values) {
  if (values.empty()) return 0;
  std::ranges::nth_element(values, values.begin() + std::ssize(values) / 2);
  return values[values.size() / 2];
}

// Half the sample avoids zeros, or a sparse tensor would fit any order.
void take_sample(Evidence& evidence, Bytes elements) {
  const DTypeRow& row = evidence.expected.dtype.row();
  const int64_t count = element_count(evidence.expected.shape);
  const auto value_at = [&](int64_t position) {
    return static_cast<double>(
        decode_real(row, load_code(&elements[position * row.width()], row.width())));
  };
  std::mt19937_64 random;
  for (int64_t i = 0; i < std::min(count, kSampleSize); ++i) {
    int64_t position = count <= kSampleSize ? i : static_cast<int64_t>(random() % count);
    for (int tries = 0; count > kSampleSize && i % 2 == 1 && tries < 100 && value_at(position) == 0;
         ++tries)
      position = static_cast<int64_t>(random() % count);
    evidence.positions.push_back(position);
    evidence.values.push_back(value_at(position));
  }
}

class Inquiry {
 public:
  Inquiry(const Evidence& evidence, const Tolerance& tolerance, const Context& context)
      : evidence_(evidence), tolerance_(tolerance), context_(context) {
    std::vector<double> finite = evidence.values;
    std::erase_if(finite, [](double value) { return !std::isfinite(value); });
    finite_ = static_cast<double>(finite.size());
    const double middle = median_of(finite);
    double mean = 0;
    for (const double value : finite) mean += value / finite_;
    for (double& value : finite) {
      signal_ += (value - mean) * (value - mean);
      value = std::abs(value - middle);
    }
    spread_ = median_of(std::move(finite));
  }

  // On the sample, in decibels; nothing if it is out of the question.
  std::optional<double> score(const Suspect& suspect) const {
    const double most_noise = signal_ * std::pow(10, -kLeastDb / 10);
    const double precision =
        std::max(precision_of(evidence_.actual.dtype), precision_of(evidence_.expected.dtype));
    double noise = 0;
    std::vector<double> excesses;
    for (size_t i = 0; i < evidence_.positions.size(); ++i) {
      const double actual = suspect.value_at(evidence_.positions[i]);
      const double expected = evidence_.values[i];
      if (actual == expected || (std::isnan(actual) && std::isnan(expected))) {
        excesses.push_back(0);
        continue;
      }
      noise += (actual - expected) * (actual - expected);
      if (!(noise <= most_noise)) return {};
      excesses.push_back(std::abs(actual - expected) - suspect.step -
                         precision * std::abs(expected) - 0x1p-24);
    }
    // One peak, as after a softmax, must not speak for all the rest.
    if (!has_tolerance() && median_of(std::move(excesses)) > 0.1 * spread_) return {};
    const double fit = decibels(signal_, noise);
    if (suspect.cause != Explanation::Cause::kAffine) return std::min(fit, kBestDb);
    // A line fits a few unrelated points this well once in about 1,000 times.
    if (finite_ < 3 || fit < 60 / (finite_ - 2)) return {};
    return std::min(fit, kBestDb) - 3;
  }

  bool confirms(const Suspect& suspect) {
    const Tensor undone = suspect.undone();
    const Difference left = compared(undone);
    if (left.has_unmatched_nonfinite) return false;
    const bool is_line = suspect.cause == Explanation::Cause::kAffine;
    if (left.verdict == Difference::Verdict::kEqual && !is_line) return true;
    if (!power_) measure_whole();
    if (is_line && plain_snr_db_ > kHalfPrecisionDb) return false;
    const double noise = left.rmse * left.rmse;
    const double fit = decibels(*power_, noise);
    const bool is_reshape = undone.layout.is_row_major() &&
                            undone.payload == evidence_.actual.payload &&
                            undone.dtype == evidence_.actual.dtype;
    const double gain = is_reshape ? kEndless : decibels(plain_noise_, noise);
    if (!(fit >= kLeastDb)) return false;
    if (has_tolerance())
      return left.verdict == Difference::Verdict::kClose && gain >= kLeastGainWithToleranceDb;
    const bool is_within_steps = left.max_ulp <= 1 || left.max_abs <= 1.5 * suspect.step;
    return gain >= kLeastGainDb && (fit >= kRoundingDb || is_within_steps);
  }

 private:
  static double precision_of(const DType& dtype) {
    return dtype.kind() == DTypeKind::kFloat
               ? std::ldexp(1, -std::min(10, dtype.row().format.mantissa_bits))
               : 0;
  }

  bool has_tolerance() const {
    return tolerance_.atol > 0 || tolerance_.rtol > 0 || tolerance_.min_cosine ||
           tolerance_.min_snr_db;
  }

  Difference compared(const Tensor& tensor) const {
    Difference result;
    compare({&tensor, 1}, {&evidence_.expected, 1}, tolerance_,
            {[&](size_t, const Difference& found) { result = found; }}, context_);
    return result;
  }

  void measure_whole() {
    statistics({&evidence_.expected, 1}, {[&](size_t, const Statistics& found) {
                 power_ = found.deviation * found.deviation;
               }},
               context_);
    const Shape& shape = evidence_.expected.shape;
    if (element_count(evidence_.actual.shape) != element_count(shape)) return;
    const Difference plain = compared(view(evidence_.actual, {}, shape));
    if (plain.has_unmatched_nonfinite) return;
    plain_noise_ = plain.rmse * plain.rmse;
    plain_snr_db_ = plain.snr_db;
  }

  const Evidence& evidence_;
  const Tolerance& tolerance_;
  const Context& context_;
  // Of the sample: its finite values, their sum of squares and their median deviation.
  double finite_ = 0;
  double signal_ = 0;
  double spread_ = 0;
  // Of the whole: the variance; and the mean square of the gaps, and the SNR, if nothing is undone.
  std::optional<double> power_;
  double plain_noise_ = kEndless;
  double plain_snr_db_ = 0;
};

// A quantizer saturates, so its codes are also held against what is within their reach.
bool explains_once_clipped(const Suspect& suspect, Evidence evidence, const Tolerance& tolerance,
                           const Context& context) {
  if (!(suspect.low < suspect.high)) return false;
  for (double& value : evidence.values) value = std::clamp(value, suspect.low, suspect.high);
  const Term expected = in_lane(term_of(evidence.expected), Lane::kFloat64);
  evidence.expected = computed(elementwise(
      Op::kMinimum,
      {elementwise(Op::kMaximum, {expected, literal(suspect.low)}), literal(suspect.high)}));
  Inquiry inquiry(evidence, tolerance, context);
  return inquiry.score(suspect) && inquiry.confirms(suspect);
}

Tensor stored_values(const Tensor& tensor, const Context& context) {
  Tensor values = logical(with_values(tensor));
  values.payload = at_rest(context, values.payload);
  return values;
}

}  // namespace

// One wild value among millions leaves the SNR high, so the largest error must be small too.
bool is_rounding(const Difference& difference) {
  constexpr double kLeastSnrDb = 50;  // rounding to bfloat16 gives about 55
  constexpr double kLargestRelativeError = 0.01;
  constexpr double kLargestShareOfRms = 0.05;
  if (!std::isfinite(difference.snr_db) || difference.snr_db < kLeastSnrDb) return false;
  const double rms = difference.rmse * std::pow(10, difference.snr_db / 20);
  return difference.max_abs <= kLargestShareOfRms * rms ||
         (difference.max_rel > 0 && difference.max_rel <= kLargestRelativeError);
}

std::string_view to_string(Explanation::Cause cause) {
  constexpr std::array<std::string_view, 5> kNames = {"layout", "reversed", "byte_order", "dtype",
                                                      "affine"};
  return kNames.at(static_cast<size_t>(cause));
}

std::optional<Explanation> explain(const Tensor& actual, const Tensor& expected,
                                   const Tolerance& tolerance, const Context& context) {
  for (const Tensor* tensor : {&actual, &expected}) {
    if (!tensor->payload || element_count(tensor->shape) == 0 ||
        with_values(*tensor).dtype.kind() > DTypeKind::kFloat)
      return {};
  }
  return with_error_context(actual, [&]() -> std::optional<Explanation> {
    Evidence evidence{stored_values(actual, context), stored_values(expected, context)};
    evidence.actual_elements = addressable(context, unpacked(evidence.actual), Verify::kNothing);
    take_sample(evidence,
                addressable(context, unpacked(evidence.expected), Verify::kNothing).bytes);
    Inquiry inquiry(evidence, tolerance, context);
    const std::vector<Suspect> suspects = suspects_for(evidence);
    std::vector<std::pair<double, const Suspect*>> ranking;
    for (const Suspect& suspect : suspects) {
      if (const std::optional<double> score = inquiry.score(suspect))
        ranking.emplace_back(-*score, &suspect);
    }
    std::ranges::sort(ranking);
    ranking.resize(std::min(ranking.size(), kMostConfirmed));
    for (const auto& [score, suspect] : ranking) {
      if (inquiry.confirms(*suspect))
        return Explanation{suspect->cause, in_words(suspect->detail, context.vocabulary).text};
    }
    for (const Suspect& suspect : suspects) {
      if (!explains_once_clipped(suspect, evidence, tolerance, context)) continue;
      const Message clipping =
          say("; values outside {:.6g} to {:.6g} were clipped, which cannot be undone", suspect.low,
              suspect.high);
      return Explanation{suspect.cause,
                         in_words(suspect.detail + clipping, context.vocabulary).text};
    }
    return {};
  });
}

}  // namespace tensorctl
