#include "show/tally.h"

#include <algorithm>
#include <cmath>

#include "core/scalar.h"
#include "ops/measure/strips.h"

namespace tensorctl {
namespace {

void add_each(Tally& tally, Reals values) {
  for (int64_t i = 0; i < values.count; ++i) {
    const double value = values[i] + 0.0;  // targets disagree on which zero is the lesser
    if (!std::isfinite(value)) {
      ++tally.specials[std::isnan(value) ? kNan : value > 0 ? kPlusInfinity : kMinusInfinity];
      continue;
    }
    tally.sum += value;
    tally.min = std::min(tally.min, value);
    tally.max = std::max(tally.max, value);
    ++tally.finite;
  }
}

}  // namespace

// A long run is summed as a matrix, a strip at a time, so that a NaN slows only its own strip.
void Tally::add(Reals values) {
  constexpr int64_t kColumns = 32;
  constexpr int64_t kMostRows = 4 * kSumStrip / kColumns;
  while (values.count >= kColumns) {
    const int64_t rows = std::min(values.count / kColumns, kMostRows);
    ColumnSums sums;
    summarise_columns(values.part(0, kColumns), rows, kColumns, sums);
    add(sums, 0, values.part(0, kColumns), rows, kColumns);
    values = values.part(rows * kColumns, values.count - rows * kColumns);
  }
  add_each(*this, values);
}

void Tally::add(const ColumnSums& sums, int64_t first, Reals top, int64_t rows, int64_t stride) {
  double total = 0;
  double low = min;
  double high = max;
  for (int64_t i = first; i < first + top.count; ++i) {
    total += sums.sum[i];
    low = std::min(low, sums.min[i]);
    high = std::max(high, sums.max[i]);
  }
  // The sum shows whether a value was not finite, or they overflowed.
  if (!std::isfinite(total)) {
    for (int64_t row = 0; row < rows; ++row) add_each(*this, top.part(row * stride, top.count));
    return;
  }
  sum += total;
  min = low + 0.0;
  max = high + 0.0;
  finite += rows * top.count;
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

void for_each_piece(const DType& dtype, Bytes block, Workspace& workspace,
                    const std::function<void(Reals values)>& visit) {
  constexpr int64_t kMostInPiece = kBlockBytes / 4;  // values
  const int64_t width = dtype.row().width();
  const DType part = part_of(dtype);
  const int64_t parts = dtype.kind() == DTypeKind::kComplex ? 2 : 1;
  const bool is_double = parts == 2 || !fits_float32(dtype);
  const DType real = builtin_dtype(is_double ? "float64" : "float32");
  const int64_t all = std::ssize(block) / width;
  if (all == 0) return;
  if (dtype == real) return visit({block.data(), all, is_double});
  uint8_t* out = workspace.take(std::min(all, kMostInPiece) * parts * real.row().width()).data();
  for (int64_t done = 0; done < all; done += kMostInPiece) {
    const int64_t count = std::min(all - done, kMostInPiece);
    if (part == real) {
      std::memcpy(out, &block[done * width], count * width);
    } else {
      cast_elements(part, real, Overflow::kAllow, &block[done * width], out, count * parts);
    }
    for (int64_t i = 0; parts == 2 && i < count; ++i)
      store(out + 8 * i, magnitude(load<double>(out + 16 * i), load<double>(out + 16 * i + 8)));
    visit({out, count, is_double});
  }
}

void scan_values(const Tensor& tensor, Job job, const Context& context) {
  job.unit = tensor.dtype.row().width();
  scan(context, {&tensor, 1}, [&](size_t) { return job; });
}

}  // namespace tensorctl
