// A product goes in tiles of 4 rows by 2 vectors, which stay in registers. The part of `b` that
// they share is first copied, tile by tile and padded with zeros, into the first-level cache.
#include "kernels/products.h"

#include <algorithm>
#include <array>

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::HWY_NAMESPACE {
namespace {

constexpr int64_t kTileRows = 4;
constexpr int64_t kMostDepth = 128;
constexpr int64_t kPanelBytes = 16 << 10;

template <typename T>
class Multiplier {
 public:
  explicit Multiplier(const Product& product) : p_(product) {}

  void run() {
    for (first_ = 0; first_ < p_.depth; first_ += kMostDepth) {
      depth_ = std::min(kMostDepth, p_.depth - first_);
      const int64_t band = kPanelBytes / (depth_ * kTileBytes) * kTileColumns;
      for (int64_t left = 0; left < p_.columns; left += band) {
        const int64_t right = std::min(p_.columns, left + band);
        pack(left, right);
        for (int64_t row = 0; row < p_.rows; row += kTileRows) {
          for (int64_t column = left; column < right; column += kTileColumns)
            tile(row, column, &panel_[(column - left) * depth_ * kWidth]);
        }
      }
    }
  }

 private:
  using Tag = hn::ScalableTag<T>;
  static constexpr int64_t kWidth = sizeof(T);
  static constexpr int64_t kTileColumns = 2 * hn::MaxLanes(Tag());
  static constexpr int64_t kTileBytes = kTileColumns * kWidth;

  struct Row {
    const uint8_t* a;
    hn::Vec<Tag> low;
    hn::Vec<Tag> high;

    HWY_INLINE void add(int64_t at, hn::Vec<Tag> b_low, hn::Vec<Tag> b_high) {
      const auto factor = hn::Set(Tag(), load<T>(a + at));
      low = hn::MulAdd(factor, b_low, low);
      high = hn::MulAdd(factor, b_high, high);
    }
  };

  void pack(int64_t left, int64_t right) {
    uint8_t* to = panel_.data();
    for (int64_t column = left; column < right; column += kTileColumns) {
      for (int64_t k = first_; k < first_ + depth_; ++k, to += kTileBytes) {
        const uint8_t* from = p_.b + (k * p_.b_stride + column) * kWidth;
        if (column + kTileColumns <= right) {
          store_lanes(load_lanes(Tag(), from), Tag(), to);
          store_lanes(load_lanes(Tag(), from + kTileBytes / 2), Tag(), to + kTileBytes / 2);
        } else {
          std::memset(to, 0, kTileBytes);
          std::memcpy(to, from, (right - column) * kWidth);
        }
      }
    }
  }

  // The rows are named one by one, since GCC keeps an array of vectors in memory.
  HWY_INLINE void tile(int64_t row, int64_t column, const uint8_t* b) const {
    Row first = start(row);
    Row second = start(row + 1);
    Row third = start(row + 2);
    Row fourth = start(row + 3);
    for (int64_t at = 0, end = depth_ * kWidth; at < end; at += kWidth, b += kTileBytes) {
      const auto low = load_lanes(Tag(), b);
      const auto high = load_lanes(Tag(), b + kTileBytes / 2);
      first.add(at, low, high);
      second.add(at, low, high);
      third.add(at, low, high);
      fourth.add(at, low, high);
    }
    put(first.low, first.high, row, column);
    put(second.low, second.high, row + 1, column);
    put(third.low, third.high, row + 2, column);
    put(fourth.low, fourth.high, row + 3, column);
  }

  // A row past the end repeats the last, and is not stored.
  HWY_INLINE Row start(int64_t row) const {
    return {p_.a + (std::min(row, p_.rows - 1) * p_.depth + first_) * kWidth, hn::Zero(Tag()),
            hn::Zero(Tag())};
  }

  HWY_INLINE void put(hn::Vec<Tag> low, hn::Vec<Tag> high, int64_t row, int64_t column) const {
    if (row >= p_.rows) return;
    uint8_t* out = p_.out + (row * p_.columns + column) * kWidth;
    if (column + kTileColumns <= p_.columns) return put_whole(low, high, out);
    std::array<uint8_t, kTileBytes> edge{};
    if (first_ > 0) std::memcpy(edge.data(), out, (p_.columns - column) * kWidth);
    put_whole(low, high, edge.data());
    std::memcpy(out, edge.data(), (p_.columns - column) * kWidth);
  }

  HWY_INLINE void put_whole(hn::Vec<Tag> low, hn::Vec<Tag> high, uint8_t* out) const {
    const Tag d;
    if (first_ > 0) {
      low = hn::Add(low, load_lanes(d, out));
      high = hn::Add(high, load_lanes(d, out + kTileBytes / 2));
    }
    store_lanes(low, d, out);
    store_lanes(high, d, out + kTileBytes / 2);
  }

  alignas(64) std::array<uint8_t, kPanelBytes> panel_;
  Product p_;
  int64_t first_ = 0;  // the panel has `depth_` rows of `b`, from this one
  int64_t depth_ = 0;
};

}  // namespace

void multiply(const Product& product) {
  product.is_double ? Multiplier<double>(product).run() : Multiplier<float>(product).run();
}

}  // namespace tensorctl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl {

void multiply_matrices(const Product& product) { TENSORCTL_DISPATCH(multiply)(product); }

}  // namespace tensorctl
#endif
