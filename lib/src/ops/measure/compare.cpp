// Strips of ordinary values go through a vector kernel in float64. A strip with anything that
// float64 sums would get wrong (NaN, infinity, huge or tiny numbers, integers past 2^53) is done
// again one pair at a time, in a type that holds every value exactly.
#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <limits>

#include "core/checked.h"
#include "core/element_text.h"
#include "core/shape.h"
#include "core/tensor.h"
#include "ops/measure/strips.h"
#include "ops/values/elements.h"
#include "pipeline/scan.h"
#include "pipeline/stage.h"
#include "tensorctl/measure.h"

namespace tensorctl {
namespace {

using Value = std::complex<Exact>;

struct Totals {
  int64_t mismatches = 0;
  int64_t first = 0;  // the position of the first mismatch
  int64_t measured = 0;
  Exact largest_gap = 0;
  Exact gap_squares = 0;
  Exact products = 0;
  Exact a_squares = 0;
  Exact b_squares = 0;
  bool unmatched_nonfinite = false;
  double largest_share = 0;  // of a gap in its expected value
  uint64_t most_steps = 0;   // if the actual values are floats

  void add_mismatch(int64_t position) {
    if (mismatches++ == 0) first = position;
  }

  void add(const Totals& later) {
    if (mismatches == 0) first = later.first;
    mismatches += later.mismatches;
    measured += later.measured;
    largest_gap = std::max(largest_gap, later.largest_gap);
    gap_squares += later.gap_squares;
    products += later.products;
    a_squares += later.a_squares;
    b_squares += later.b_squares;
    unmatched_nonfinite = unmatched_nonfinite || later.unmatched_nonfinite;
    largest_share = std::max(largest_share, later.largest_share);
    most_steps = std::max(most_steps, later.most_steps);
  }
};

using ElementBytes = std::array<uint8_t, 16>;

// What a comparing stage gives for each strip of its two inputs.
struct StripResult {
  Totals totals;
  ElementBytes first_actual{};  // at the first mismatch
  ElementBytes first_expected{};
};

// One tensor's side of a block.
class Operand {
 public:
  Operand(const DType& dtype, Bytes bytes, bool as_double)
      : dtype_(dtype), part_(part_of(dtype)), bytes_(bytes), convert_(dtype, as_double) {}

  bool is_complex() const { return dtype_.kind() == DTypeKind::kComplex; }
  Reals strip(int64_t first, int64_t count) { return convert_(element(first), count); }

  Value value(int64_t i) const {
    return {part(element(i)), is_complex() ? part(element(i) + part_.row().width()) : 0};
  }

  ElementBytes bytes(int64_t i) const {
    ElementBytes copy{};
    std::memcpy(copy.data(), element(i), dtype_.row().width());
    return copy;
  }

  // From these values to the other side's, rounded to this dtype.
  uint64_t most_steps_to(const Operand& other, Range strip) const {
    if (dtype_.kind() != DTypeKind::kFloat || other.is_complex()) return 0;
    std::array<uint8_t, 8 * kSumStrip> rounded;  // NOLINT(*-member-init): the cast fills it
    const uint8_t* others = other.element(strip.offset);
    if (other.dtype_ != dtype_) {
      cast_elements(other.dtype_, dtype_, Overflow::kSaturate, others, rounded.data(), strip.size);
      others = rounded.data();
    }
    return most_steps_between(element(strip.offset), others, strip.size, dtype_.row().width(),
                              dtype_.row().format.sign_bit());
  }

  // Whether float64 held the strip's values, and their squares, given the sum of those.
  bool was_exact(const Reals& strip, int64_t count, double squares) const {
    if (dtype_.kind() == DTypeKind::kInteger) return squares < 0x1p104;
    if (squares >= 0x1p-800 || dtype_.bits() < 64) return squares < 0x1p1000;
    for (int64_t i = 0; i < count; ++i) {
      if (strip[i] != 0) return false;
    }
    return true;
  }

 private:
  const uint8_t* element(int64_t i) const { return &bytes_[i * dtype_.row().width()]; }

  Exact part(const uint8_t* at) const {
    return decode_real(part_.row(), load_code(at, part_.row().width()));
  }

  const DType& dtype_;
  DType part_;
  Bytes bytes_;
  RealStrip convert_;
};

bool is_finite(const Value& v) { return std::isfinite(v.real()) && std::isfinite(v.imag()); }
bool is_nan(const Value& v) { return std::isnan(v.real()) || std::isnan(v.imag()); }
Exact size_of(const Value& v) { return v.imag() == 0 ? std::fabs(v.real()) : std::abs(v); }

// The gap that is allowed, worked out as the kernel does.
double room_for(Exact expected, const Tolerance& tolerance) {
  return tolerance.atol + tolerance.rtol * static_cast<double>(expected);
}

// Where float64 holds both values, their gap is rounded to it, as NumPy and the kernel do.
// Otherwise the verdict on a pair would depend on what else is in its strip.
Exact rounded_gap(const Value& a, const Value& b, Exact gap) {
  const auto x = static_cast<double>(a.real());
  const auto y = static_cast<double>(b.real());
  return a == Value(x) && b == Value(y) ? std::fabs(x - y) : gap;
}

void add_pair(const Value& a, const Value& b, int64_t position, const Tolerance& tolerance,
              Totals& totals) {
  if (!is_finite(a) || !is_finite(b)) {
    if (a == b || (is_nan(a) && is_nan(b))) return;
    totals.add_mismatch(position);
    totals.unmatched_nonfinite = true;
    return;
  }
  const Exact gap = size_of(a - b);
  if (rounded_gap(a, b, gap) >
      (tolerance.rtol > 0 ? room_for(size_of(b), tolerance) : tolerance.atol)) {
    totals.add_mismatch(position);
  }
  totals.add({0, totals.first, 1, gap, gap * gap, a.real() * b.real() + a.imag() * b.imag(),
              a.real() * a.real() + a.imag() * a.imag(), b.real() * b.real() + b.imag() * b.imag(),
              false, b == Value(0) ? 0 : static_cast<double>(gap / size_of(b))});
}

std::optional<Totals> compare_quickly(Operand& a, Operand& b, Range strip,
                                      const Tolerance& tolerance) {
  if (a.is_complex() || b.is_complex()) return {};
  const Reals x = a.strip(strip.offset, strip.size);
  const Reals y = b.strip(strip.offset, strip.size);
  const PairSums sums = pair_sums_of(x, y, tolerance.atol, tolerance.rtol);
  const bool gaps_vanish = sums.largest_gap > 0 && sums.largest_gap < 0x1p-400;
  if (!a.was_exact(x, strip.size, sums.a_squares) || !b.was_exact(y, strip.size, sums.b_squares) ||
      gaps_vanish) {
    return {};
  }
  int64_t first = 0;
  while (sums.beyond > 0 &&
         std::fabs(x[first] - y[first]) <= room_for(std::fabs(y[first]), tolerance)) {
    ++first;
  }
  Totals totals{sums.beyond,      strip.offset + first, strip.size,     sums.largest_gap,
                sums.gap_squares, sums.products,        sums.a_squares, sums.b_squares};
  if (sums.largest_gap == 0) return totals;
  totals.largest_share = largest_relative_gap(x, y);
  totals.most_steps = a.most_steps_to(b, strip);
  return totals;
}

// Positions count from the start of the block.
Totals compare_strip(Operand& a, Operand& b, Range strip, const Tolerance& tolerance) {
  if (const auto quick = compare_quickly(a, b, strip, tolerance)) return *quick;
  Totals totals;
  for (int64_t i = strip.offset; i < strip.end(); ++i) {
    const Value x = a.value(i);
    const Value y = b.value(i);
    add_pair(x, y, i, tolerance, totals);
    if (x != y && is_finite(x) && is_finite(y))
      totals.most_steps = std::max(totals.most_steps, a.most_steps_to(b, {i, 1}));
  }
  return totals;
}

struct Comparison {
  Totals totals;
  StripResult first_to_differ;
  Difference result;

  void add(Bytes strips) {
    for (size_t at = 0; at < strips.size(); at += sizeof(StripResult)) {
      const auto strip = load<StripResult>(&strips[at]);
      if (totals.mismatches == 0) first_to_differ = strip;
      totals.add(strip.totals);
    }
  }

  void spell_first_mismatch(const DType& actual, const DType& expected) {
    if (totals.mismatches == 0) return;
    result.first_actual = ElementText(actual).text(first_to_differ.first_actual.data());
    result.first_expected = ElementText(expected).text(first_to_differ.first_expected.data());
  }

  void measure(DTypeKind kind) {
    result.max_abs = result.rmse = result.cosine = kUnmeasured;
    result.snr_db = result.max_rel = result.max_ulp = kUnmeasured;
    result.has_unmatched_nonfinite = totals.unmatched_nonfinite;
    if (totals.measured == 0) return;
    result.max_abs = static_cast<double>(totals.largest_gap);
    result.rmse = static_cast<double>(std::sqrt(totals.gap_squares / totals.measured));
    result.max_rel = totals.largest_share;
    if (kind != DTypeKind::kComplex)
      result.max_ulp = kind == DTypeKind::kFloat ? static_cast<double>(totals.most_steps)
                                                 : std::nearbyint(result.max_abs);
    if (totals.unmatched_nonfinite) return;
    const Exact lengths = std::sqrt(totals.a_squares * totals.b_squares);
    if (lengths > 0)
      result.cosine = std::clamp(static_cast<double>(totals.products / lengths), -1.0, 1.0);
    result.snr_db =
        totals.gap_squares == 0
            ? std::numeric_limits<double>::infinity()
            : static_cast<double>(10 * std::log10(totals.b_squares / totals.gap_squares));
  }

  const Difference& conclude(const Tensor& actual, const Tolerance& tolerance) {
    using enum Difference::Verdict;
    measure(actual.dtype.kind());
    const bool passes_whole = (tolerance.min_cosine || tolerance.min_snr_db) &&
                              (!tolerance.min_cosine || result.cosine >= *tolerance.min_cosine) &&
                              (!tolerance.min_snr_db || result.snr_db >= *tolerance.min_snr_db);
    result.mismatches = passes_whole ? 0 : totals.mismatches;
    result.verdict = result.mismatches > 0 ? kDiffers : totals.largest_gap > 0 ? kClose : kEqual;
    if (result.mismatches > 0) result.first_index = unravel(totals.first, actual.shape);
    return result;
  }
};

// A StripResult for each unit of the inputs. `compare` gets the number of the block's first strip.
template <typename Compare>
PayloadPtr strip_results(StageInput actual, StageInput expected, Compare compare) {
  constexpr int64_t kSize = sizeof(StripResult);
  const int64_t size = checked_mul(ceil_div(actual.payload->size(), actual.unit), kSize);
  const auto apply = [compare = std::move(compare)](std::span<const Bytes> in, MutableBytes out,
                                                    int64_t offset) {
    uint8_t* next = out.data();
    compare(in[0], in[1], offset / kSize,
            [&](const StripResult& strip) { store(std::exchange(next, next + kSize), strip); });
  };
  return staged(
      {std::move(actual), std::move(expected)},
      {.description = "compare", .size = size, .out_unit = kSize, .start = stateless(apply)});
}

PayloadPtr compared_values(const Tensor& actual, const Tensor& expected,
                           const Tolerance& tolerance) {
  const int64_t width = actual.dtype.row().width();
  return strip_results(
      {values_of(actual, "diff"), kSumStrip * width},
      {values_of(expected, "diff"), kSumStrip * expected.dtype.row().width(), expected},
      [=, a_type = actual.dtype, b_type = expected.dtype](Bytes x, Bytes y, int64_t first_strip,
                                                          const auto& emit) {
        const bool as_double = !fits_float32(a_type) || !fits_float32(b_type);
        Operand a(a_type, x, as_double);
        Operand b(b_type, y, as_double);
        const int64_t count = std::ssize(x) / width;
        for (int64_t done = 0; done < count; done += kSumStrip) {
          StripResult strip{
              compare_strip(a, b, {done, std::min(kSumStrip, count - done)}, tolerance)};
          if (strip.totals.mismatches > 0) {
            strip.first_actual = a.bytes(strip.totals.first);
            strip.first_expected = b.bytes(strip.totals.first);
          }
          strip.totals.first += first_strip * kSumStrip;
          emit(strip);
        }
      });
}

// A mismatch is an element or a block; or a byte, where elements share them or are huge.
PayloadPtr compared_bytes(const Tensor& actual, const Tensor& expected) {
  const DTypeRow& row = actual.dtype.row();
  const int64_t unit =
      row.is_packed() || row.width() > kBlockBytes ? 1 : std::max<int64_t>(1, row.width());
  const int64_t strip_bytes = round_up(4 * kSumStrip, unit);
  return strip_results({payload_of(logical(actual)), strip_bytes},
                       {payload_of(logical(expected)), strip_bytes, expected},
                       [=, bits = row.bits, elements = row.block](
                           Bytes x, Bytes y, int64_t first_strip, const auto& emit) {
                         for (int64_t begin = 0; begin < std::ssize(x); begin += strip_bytes) {
                           const int64_t end = std::min(begin + strip_bytes, std::ssize(x));
                           const bool differs = std::memcmp(&x[begin], &y[begin], end - begin) != 0;
                           StripResult strip;
                           for (int64_t at = begin; differs && at < end; at += unit) {
                             if (std::memcmp(&x[at], &y[at], unit) == 0) continue;
                             strip.totals.add_mismatch(
                                 checked_mul(first_strip * strip_bytes + at, 8) / bits * elements);
                           }
                           emit(strip);
                         }
                       });
}

}  // namespace

void compare(std::span<const Tensor> actual, std::span<const Tensor> expected,
             const Tolerance& tolerance, const Results<Difference>& results,
             const Context& context) {
  if (actual.size() != expected.size()) {
    fail(ErrorKind::kUsage, "{} tensors cannot be paired with {}", actual.size(), expected.size());
  }
  if (!(tolerance.atol >= 0 && tolerance.rtol >= 0) || std::isinf(tolerance.rtol)) {
    fail(ErrorKind::kUsage, "a tolerance must be a number that is not negative");
  }
  if ((tolerance.min_cosine || tolerance.min_snr_db) && (tolerance.atol > 0 || tolerance.rtol > 0))
    fail(ErrorKind::kUsage, "a test of whole tensors goes in place of a tolerance; give one kind");
  const auto make_job = [&](size_t i) -> Job {
    if (actual[i].shape != expected[i].shape) {
      const Difference misfit{.verdict = Difference::Verdict::kShape,
                              .max_abs = kUnmeasured,
                              .rmse = kUnmeasured,
                              .cosine = kUnmeasured,
                              .snr_db = kUnmeasured,
                              .max_rel = kUnmeasured,
                              .max_ulp = kUnmeasured};
      return {.payload = memory_payload(""),
              .end = [&results, i, misfit] { results.on_result(i, misfit); },
              .process = [](const Block&, Workspace&) { return Commit(); }};
    }
    const Tensor a = with_values(actual[i]);
    const Tensor b = with_values(expected[i]);
    const auto whole = std::make_shared<Comparison>();
    const bool as_bytes = a.dtype == b.dtype && !a.dtype.has_values();
    Job job{.payload = as_bytes ? compared_bytes(a, b) : compared_values(a, b, tolerance)};
    job.process = [whole](const Block& block, Workspace&) -> Commit {
      return [whole, strips = block.bytes] { whole->add(strips); };
    };
    job.end = [&, i, whole, as_bytes, a_type = a.dtype, b_type = b.dtype] {
      if (!as_bytes) whole->spell_first_mismatch(a_type, b_type);
      results.on_result(i, whole->conclude({.dtype = a_type, .shape = actual[i].shape}, tolerance));
    };
    return job;
  };
  scan(context, actual, make_job, results.on_error);
}

}  // namespace tensorctl
