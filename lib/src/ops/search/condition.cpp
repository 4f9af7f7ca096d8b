// Within each half of its codes (top bit clear, top bit set), every real dtype's values only rise
// or only fall. So the codes that pass a comparison are one run in each half, which bisection finds
// here once, and the kernel then needs to know nothing about dtypes.
#include "ops/search/condition.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/element_text.h"
#include "core/fail.h"
#include "core/strings.h"
#include "kernels/cast.h"
#include "kernels/nonzero.h"

namespace tensorctl {
namespace {

using Test = Condition::Test;

constexpr Exact kInfinity = std::numeric_limits<Exact>::infinity();

// The codes of a half that are not NaN.
CodeRun numbers_in_half(const DTypeRow& dtype, bool upper) {
  const uint64_t top = uint64_t{1} << (dtype.bits - 1);
  const uint64_t first = upper ? top : 0;
  if (dtype.kind != DTypeKind::kFloat) return {first, top};
  const FloatFormat& format = dtype.format;
  const uint64_t count = format.max_code() + (format.has_infinity() ? 2 : 1);
  if (!format.has_zero()) return {first, upper ? count - top : top};
  return upper && !format.has_negative_zero() ? CodeRun{first + 1, count - 1}
                                              : CodeRun{first, count};
}

// `passes` changes its answer at most once along the run.
template <typename Passes>
CodeRun narrowed(CodeRun run, const Passes& passes) {
  if (run.count == 0) return run;
  const bool first_passes = passes(run.first);
  uint64_t same = 1;  // codes known to answer as the first does
  for (uint64_t most = run.count; same < most;) {
    const uint64_t middle = same + (most - same) / 2;
    if (passes(run.first + middle) == first_passes) {
      same = middle + 1;
    } else {
      most = middle;
    }
  }
  return first_passes ? CodeRun{run.first, same} : CodeRun{run.first + same, run.count - same};
}

// A threshold that a type without infinity cannot hold stays as it is, and does not become NaN.
Exact rounded_threshold(const DTypeRow& dtype, Exact threshold) {
  if (dtype.kind != DTypeKind::kFloat) return threshold;
  CastCounts counts;
  const uint64_t code = encode_real(dtype, threshold, Overflow::kAllow, counts);
  return counts.overflowed > 0 && !dtype.format.has_infinity() ? threshold
                                                               : decode_real(dtype, code);
}

CodeSet codes_for(const DTypeRow& dtype, Condition condition) {
  const Test asked = condition.test;
  if (asked == Test::kNan) condition = {Test::kLessOrEqual, true, kInfinity};
  if (asked == Test::kInfinite) condition = {Test::kEqual, true, kInfinity};
  if (asked == Test::kNonFinite) condition = {Test::kLess, true, kInfinity};
  const Test test = condition.test;
  const Exact threshold = rounded_threshold(dtype, condition.threshold);
  const auto value = [&](uint64_t code) {
    return condition.magnitude ? std::fabs(decode_real(dtype, code)) : decode_real(dtype, code);
  };
  const auto is_low_enough = [&](uint64_t code) {
    if (test == Test::kGreater || test == Test::kGreaterOrEqual) return true;
    return test == Test::kLess ? value(code) < threshold : value(code) <= threshold;
  };
  const auto is_high_enough = [&](uint64_t code) {
    if (test == Test::kLess || test == Test::kLessOrEqual) return true;
    return test == Test::kGreater ? value(code) > threshold : value(code) >= threshold;
  };
  const auto run_in = [&](bool upper) {
    return narrowed(narrowed(numbers_in_half(dtype, upper), is_low_enough), is_high_enough);
  };
  return {{run_in(false), run_in(true)},
          asked == Test::kNan || asked == Test::kNonFinite || asked == Test::kNotEqual};
}

// A real number that meets the condition exactly when the complex value does.
double stand_in(double real, double imaginary, const Condition& condition) {
  if (condition.test == Test::kNan) return std::isnan(real) ? real : imaginary;
  if (condition.test == Test::kInfinite) return std::isinf(real) ? real : imaginary;
  if (condition.test == Test::kNonFinite) return std::isfinite(real) ? imaginary : real;
  if (condition.magnitude) return std::hypot(real, imaginary);
  return imaginary == 0 ? real : std::numeric_limits<double>::quiet_NaN();
}

Marker complex_marker(const DType& dtype, const Condition& condition) {
  if (!condition.magnitude && condition.test >= Test::kLess && condition.test < Test::kEqual) {
    fail(ErrorKind::kUnsupported,
         "complex values have no order; compare magnitudes, as in 'abs>1'");
  }
  const DType part = part_of(dtype);
  return [=, wide = builtin_dtype("float64"), mark = marker_for(part, condition)](
             const uint8_t* values, int64_t count, uint8_t* marks) {
    constexpr int64_t kStrip = 512;
    std::array<double, 2 * kStrip> numbers{};
    std::array<uint8_t, kStrip * sizeof(double)> narrow{};
    auto* const bytes = reinterpret_cast<uint8_t*>(numbers.data());
    const auto convert = [](const DType& from, const DType& to, const uint8_t* in, uint8_t* out,
                            int64_t n) {
      if (from != to) {
        return static_cast<void>(cast_elements(from, to, Overflow::kAllow, in, out, n));
      }
      std::memcpy(out, in, n * sizeof(double));
    };
    for (int64_t done = 0; done < count; done += kStrip) {
      const int64_t strip = std::min(kStrip, count - done);
      convert(part, wide, values + done * dtype.row().width(), bytes, 2 * strip);
      for (int64_t i = 0; i < strip; ++i) {
        numbers[i] = stand_in(numbers[2 * i], numbers[2 * i + 1], condition);
      }
      convert(wide, part, bytes, narrow.data(), strip);
      mark(narrow.data(), strip, marks + done / 8);
    }
  };
}

}  // namespace

Condition parse_condition(std::string_view text) {
  const std::string lower = lower_case(trim(text));
  if (lower == "nan") return {Test::kNan};
  if (lower == "inf") return {Test::kInfinite};
  if (lower == "nonfinite") return {Test::kNonFinite};
  constexpr std::array<std::pair<std::string_view, Test>, 6> kOperators = {
      {{"<=", Test::kLessOrEqual},
       {">=", Test::kGreaterOrEqual},
       {"==", Test::kEqual},
       {"!=", Test::kNotEqual},
       {"<", Test::kLess},
       {">", Test::kGreater}}};
  const bool magnitude = lower.starts_with("abs");
  const std::string_view rest = trim(std::string_view(lower).substr(magnitude ? 3 : 0));
  for (const auto& [symbol, test] : kOperators) {
    if (!rest.starts_with(symbol)) continue;
    const std::optional<Exact> threshold = parse_number(trim(rest.substr(symbol.size())));
    if (threshold && !std::isnan(*threshold)) return {test, magnitude, *threshold};
  }
  fail(ErrorKind::kUsage,
       "{} is not a condition; write nan, inf, nonfinite, or a comparison with a number, such as "
       "'>0.5', 'abs>=6e4' or '==0'",
       quote(text));
}

Marker marker_for(const DType& dtype, const Condition& condition) {
  require_values(dtype, "nonzero");
  if (condition.test == Test::kNonzero) {
    return [dtype](const uint8_t* values, int64_t count, uint8_t* marks) {
      mark_nonzero(dtype, values, count, marks);
    };
  }
  if (dtype.kind() == DTypeKind::kComplex) return complex_marker(dtype, condition);
  return [width = dtype.row().width(), codes = codes_for(dtype.row(), condition)](
             const uint8_t* values, int64_t count, uint8_t* marks) {
    mark_codes(width, codes, values, count, marks);
  };
}

}  // namespace tensorctl
