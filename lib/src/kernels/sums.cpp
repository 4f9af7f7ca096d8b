// Element i always goes to accumulator i % N, whatever the width of a vector, and the N
// accumulators are added up one by one at the end.
#include "kernels/sums.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sums.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::HWY_NAMESPACE {
namespace {

using D = hn::CappedTag<double, 8>;
using V = hn::Vec<D>;
constexpr D kDoubles;
constexpr size_t kLanes = hn::MaxLanes(kDoubles);

template <typename T>
HWY_INLINE V load_reals(const uint8_t* in) {
  const auto v = load_lanes(hn::Rebind<T, D>(), in);
  if constexpr (sizeof(T) == 8) {
    return v;
  } else {
    return hn::PromoteTo(kDoubles, v);
  }
}

template <size_t kCount>
struct Sum {
  HWY_INLINE Sum() {
    for (V& part : parts) part = hn::Zero(kDoubles);
  }
  HWY_INLINE void add(size_t first, V v) {
    parts[first / kLanes] = hn::Add(parts[first / kLanes], v);
  }
  HWY_INLINE double total() const {
    std::array<double, kCount> lanes{};
    for (size_t i = 0; i < kCount; i += kLanes) hn::StoreU(parts[i / kLanes], kDoubles, &lanes[i]);
    return std::accumulate(lanes.begin(), lanes.end(), 0.0);
  }
  std::array<V, kCount / kLanes> parts = {};
};

HWY_INLINE std::array<double, kLanes> lanes_of(V v) {
  std::array<double, kLanes> lanes{};
  hn::StoreU(v, kDoubles, lanes.data());
  return lanes;
}

// The values in steps of kCount, the last of which is filled out with `filler`.
template <typename T, size_t kCount>
class Steps {
 public:
  Steps(Reals values, double filler) : data_(values.data), whole_(values.count / kCount) {
    tail_.fill(static_cast<T>(filler));
    std::memcpy(tail_.data(), data_ + whole_ * sizeof tail_, values.count % kCount * sizeof(T));
  }
  const uint8_t* at(size_t step) const {
    return step < whole_ ? data_ + step * sizeof tail_
                         : reinterpret_cast<const uint8_t*>(tail_.data());
  }

 private:
  const uint8_t* data_;
  size_t whole_;
  std::array<T, kCount> tail_;
};

template <typename T>
Moments moments_as(Reals values) {
  constexpr size_t kCount = 16;
  const Steps<T, kCount> steps(values, values[0]);
  const V first = hn::Set(kDoubles, values[0]);
  V lowest = first;
  V highest = first;
  Sum<kCount> sum;
  Sum<kCount> squares;
  for (size_t step = 0; step <= (values.count - 1) / kCount; ++step) {
    const uint8_t* in = steps.at(step);
    V low = first;
    V high = first;
#pragma GCC unroll 16
    for (size_t i = 0; i < kCount; i += kLanes) {
      const V value = load_reals<T>(in + i * sizeof(T));
      low = i == 0 ? value : hn::Min(low, value);
      high = i == 0 ? value : hn::Max(high, value);
      const V offset = hn::Sub(value, first);
      sum.add(i, offset);
      squares.add(i, hn::Mul(offset, offset));
    }
    lowest = hn::Min(lowest, low);
    highest = hn::Max(highest, high);
  }
  const auto lows = lanes_of(lowest);
  const auto highs = lanes_of(highest);
  // Targets disagree on which zero is the lesser. Adding +0 leaves only that one.
  return {*std::min_element(lows.begin(), lows.end()) + 0.0,
          *std::max_element(highs.begin(), highs.end()) + 0.0, sum.total(), squares.total()};
}

// kVectors vectors of columns, from `first` on.
template <typename T, size_t kVectors>
HWY_INLINE void sum_some_columns(const uint8_t* top, size_t first, int64_t rows, int64_t stride,
                                 ColumnSums& out) {
  const uint8_t* in = top + first * sizeof(T);
  std::array<V, kVectors> sum;
  for (size_t k = 0; k < kVectors; ++k) sum[k] = load_reals<T>(in + k * kLanes * sizeof(T));
  std::array<V, kVectors> low = sum;
  std::array<V, kVectors> high = sum;
  for (int64_t row = 1; row < rows; ++row) {
    in += stride * sizeof(T);
#pragma GCC unroll 4
    for (size_t k = 0; k < kVectors; ++k) {
      const V value = load_reals<T>(in + k * kLanes * sizeof(T));
      sum[k] = hn::Add(sum[k], value);
      low[k] = hn::Min(low[k], value);
      high[k] = hn::Max(high[k], value);
    }
  }
  for (size_t k = 0; k < kVectors; ++k) {
    hn::StoreU(sum[k], kDoubles, &out.sum[first + k * kLanes]);
    hn::StoreU(low[k], kDoubles, &out.min[first + k * kLanes]);
    hn::StoreU(high[k], kDoubles, &out.max[first + k * kLanes]);
  }
}

template <typename T>
void summarise_columns_as(Reals top, int64_t rows, int64_t stride, ColumnSums& out) {
  const auto columns = static_cast<size_t>(top.count);
  size_t at = 0;
  for (; at + 4 * kLanes <= columns; at += 4 * kLanes)
    sum_some_columns<T, 4>(top.data, at, rows, stride, out);
  for (; at + kLanes <= columns; at += kLanes)
    sum_some_columns<T, 1>(top.data, at, rows, stride, out);
  for (; at < columns; ++at) {
    double sum = load<T>(top.data + at * sizeof(T));
    double low = sum;
    double high = sum;
    for (int64_t row = 1; row < rows; ++row) {
      const double value = load<T>(top.data + (row * stride + at) * sizeof(T));
      sum += value;
      low = std::min(low, value);
      high = std::max(high, value);
    }
    out.sum[at] = sum;
    out.min[at] = low;
    out.max[at] = high;
  }
}

template <typename T>
double sum_of_run(const uint8_t* values, int64_t count) {
  constexpr int64_t kSums = 16;
  double sum = 0;
  int64_t i = 0;
  if (count >= kSums) {
    std::array<double, kSums> sums{};
    for (; i + kSums <= count; i += kSums) {
      for (int64_t j = 0; j < kSums; ++j) sums[j] += load<T>(values + (i + j) * sizeof(T));
    }
    for (const double part : sums) sum += part;
  }
  for (; i < count; ++i) sum += load<T>(values + i * sizeof(T));
  return sum;
}

template <typename T>
void sum_rows(const uint8_t* HWY_RESTRICT values, int64_t rows, int64_t columns,
              uint8_t* HWY_RESTRICT sums) {
  if (columns == 1) return store(sums, sum_of_run<T>(values, rows));
  std::memset(sums, 0, 8 * columns);
  for (int64_t row = 0; row < rows; ++row, values += columns * sizeof(T)) {
    for (int64_t i = 0; i < columns; ++i)
      store(sums + 8 * i, load<double>(sums + 8 * i) + load<T>(values + i * sizeof(T)));
  }
}

template <typename T>
PairSums pair_sums_as(Reals a, Reals b, double atol, double rtol) {
  constexpr size_t kCount = 8;
  const Steps<T, kCount> a_steps(a, 0);
  const Steps<T, kCount> b_steps(b, 0);
  size_t beyond = 0;
  V largest = hn::Zero(kDoubles);
  Sum<kCount> gap_squares;
  Sum<kCount> products;
  Sum<kCount> a_squares;
  Sum<kCount> b_squares;
  for (size_t step = 0; step <= (a.count - 1) / kCount; ++step) {
#pragma GCC unroll 8
    for (size_t i = 0; i < kCount; i += kLanes) {
      const V x = load_reals<T>(a_steps.at(step) + i * sizeof(T));
      const V y = load_reals<T>(b_steps.at(step) + i * sizeof(T));
      const V gap = hn::Abs(hn::Sub(x, y));
      const V room = hn::Add(hn::Set(kDoubles, atol), hn::Mul(hn::Set(kDoubles, rtol), hn::Abs(y)));
      beyond += hn::CountTrue(kDoubles, hn::Gt(gap, room));
      largest = hn::Max(largest, gap);
      gap_squares.add(i, hn::Mul(gap, gap));
      products.add(i, hn::Mul(x, y));
      a_squares.add(i, hn::Mul(x, x));
      b_squares.add(i, hn::Mul(y, y));
    }
  }
  const auto gaps = lanes_of(largest);
  return {static_cast<int64_t>(beyond),
          *std::max_element(gaps.begin(), gaps.end()),
          gap_squares.total(),
          products.total(),
          a_squares.total(),
          b_squares.total()};
}

template <typename T>
double relative_gap_as(Reals a, Reals b) {
  const Steps<T, kLanes> a_steps(a, 0);
  const Steps<T, kLanes> b_steps(b, 0);
  V largest = hn::Zero(kDoubles);
  for (size_t step = 0; step <= (a.count - 1) / kLanes; ++step) {
    const V y = load_reals<T>(b_steps.at(step));
    const V share = hn::Abs(hn::Div(hn::Sub(load_reals<T>(a_steps.at(step)), y), y));
    largest = hn::Max(largest, hn::IfThenZeroElse(hn::Eq(y, hn::Zero(kDoubles)), share));
  }
  const auto shares = lanes_of(largest);
  return *std::max_element(shares.begin(), shares.end());
}

template <typename Code>
uint64_t steps_as(const uint8_t* a, const uint8_t* b, int64_t count, uint64_t sign_bit) {
  const auto sign = static_cast<Code>(sign_bit);
  // Codes then sort as their values do, and the two zeros are one.
  const auto ordered = [sign](Code code) -> Code {
    return (code & sign) != 0 ? 2 * sign - code : code + sign;
  };
  Code most = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Code x = ordered(load<Code>(a + i * sizeof(Code)));
    const Code y = ordered(load<Code>(b + i * sizeof(Code)));
    most = std::max<Code>(most, std::max(x, y) - std::min(x, y));
  }
  return most;
}

}  // namespace

double relative_gap(Reals a, Reals b) {
  return a.is_double ? relative_gap_as<double>(a, b) : relative_gap_as<float>(a, b);
}

uint64_t steps_between(const uint8_t* a, const uint8_t* b, int64_t count, int64_t width,
                       uint64_t sign_bit) {
  const auto kernel = width == 1   ? steps_as<uint8_t>
                      : width == 2 ? steps_as<uint16_t>
                      : width == 4 ? steps_as<uint32_t>
                                   : steps_as<uint64_t>;
  return kernel(a, b, count, sign_bit);
}

Moments moments(Reals values) {
  return values.is_double ? moments_as<double>(values) : moments_as<float>(values);
}

void column_summaries(Reals top, int64_t rows, int64_t stride, ColumnSums& out) {
  (top.is_double ? summarise_columns_as<double> : summarise_columns_as<float>)(top, rows, stride,
                                                                               out);
}

void sum_each_column(Reals values, int64_t columns, uint8_t* sums) {
  const auto sum = values.is_double ? sum_rows<double> : sum_rows<float>;
  sum(values.data, columns == 1 ? values.count : values.count / columns, columns, sums);
}

PairSums pair_sums(Reals a, Reals b, double atol, double rtol) {
  return (a.is_double ? pair_sums_as<double> : pair_sums_as<float>)(a, b, atol, rtol);
}

}  // namespace tensorctl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl {

Moments moments_of(Reals values) { return TENSORCTL_DISPATCH(moments)(values); }

void summarise_columns(Reals top, int64_t rows, int64_t stride, ColumnSums& out) {
  TENSORCTL_DISPATCH(column_summaries)(top, rows, stride, out);
}

void sum_columns(Reals values, int64_t columns, uint8_t* sums) {
  TENSORCTL_DISPATCH(sum_each_column)(values, columns, sums);
}

PairSums pair_sums_of(Reals a, Reals b, double atol, double rtol) {
  return TENSORCTL_DISPATCH(pair_sums)(a, b, atol, rtol);
}

double largest_relative_gap(Reals a, Reals b) { return TENSORCTL_DISPATCH(relative_gap)(a, b); }

uint64_t most_steps_between(const uint8_t* a, const uint8_t* b, int64_t count, int64_t width,
                            uint64_t sign_bit) {
  return TENSORCTL_DISPATCH(steps_between)(a, b, count, width, sign_bit);
}

}  // namespace tensorctl
#endif
