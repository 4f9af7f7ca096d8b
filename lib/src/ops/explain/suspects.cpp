#include "ops/explain/suspects.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <tuple>
#include <utility>

#include "core/checked.h"
#include "core/scalar.h"
#include "core/shape.h"
#include "core/strings.h"
#include "ops/compute/fuse.h"
#include "ops/gather/addressing.h"
#include "ops/values/elements.h"

namespace tensorctl {
namespace {

using Cause = Explanation::Cause;
using Order = std::vector<int>;

// Those of more axes have too many orders to try.
constexpr size_t kMostOrderedAxes = 6;
// Up to this many, an order is also tried from every other order.
constexpr size_t kMostReorderedAxes = 4;

// What devices round an extent up to a multiple of.
constexpr std::array kDeviceBlocks = {2, 4, 8, 16, 32, 64};

// The axes of extent 1 stay where they are. The first order is the plain one.
std::vector<Order> orders_of(const Shape& shape) {
  Order moving;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] > 1) moving.push_back(axis);
  }
  std::vector<Order> orders;
  do {
    Order& order = orders.emplace_back();
    auto next = moving.begin();
    for (int axis = 0; axis < std::ssize(shape); ++axis)
      order.push_back(shape[axis] > 1 ? *next++ : axis);
  } while (moving.size() <= kMostOrderedAxes &&
           std::next_permutation(moving.begin(), moving.end()));
  return orders;
}

Shape in_order(const Shape& values, const Order& order) {
  Shape result;
  for (const int axis : order) result.push_back(values[axis]);
  return result;
}

class Lineup {
 public:
  explicit Lineup(const Evidence& evidence)
      : evidence_(evidence), actual_(evidence.actual), shape_(evidence.expected.shape) {}

  std::vector<Suspect> gather() {
    const bool has_one_size = element_count(actual_.shape) == element_count(shape_);
    if (has_one_size) add_orders();
    add_blocked_layouts();
    if (!has_one_size) add_padded_axes();
    if (actual_.shape == shape_) add_reversals();
    if (has_one_size) {
      add_other_readings();
      add_affine();
      add_scrambles();
    }
    return std::move(suspects_);
  }

 private:
  // `walked` is the shape whose row-major order the addresses follow.
  auto addressed(Shape walked, Addressing addressing) const {
    return [&evidence = evidence_, walked = std::move(walked),
            addressing = std::move(addressing)](int64_t position) {
      int64_t offset = addressing.base;
      for (size_t axis = walked.size(); axis-- > 0; position /= walked[axis])
        offset += addressing.axes[axis].offset_of(position % walked[axis]);
      return evidence.actual_at(offset);
    };
  }

  void add_layout(const Layout& layout, const Message& fault) {
    const auto undone = [actual = actual_, layout, shape = shape_] {
      return from_physical(view(actual, {}, physical_shape(shape, layout)), layout, shape);
    };
    suspects_.push_back({Cause::kLayout, addressed(shape_, addressing_of(shape_, layout)), undone,
                         fault + say("; pass `PairingOptions::from={}`",
                                     layout.tag() == "acdb" ? "nhwc" : layout.tag())});
  }

  void add_orders() {
    for (const Order& order : orders_of(shape_)) {
      const Layout layout = Layout::from_order(order);
      if (layout.is_row_major()) {
        if (actual_.shape != shape_)
          add_layout(layout, say("it has the same elements in another shape"));
        continue;
      }
      const char* known = layout.tag() == "acdb"   ? " (NHWC instead of NCHW)"
                          : layout.tag() == "adbc" ? " (NCHW instead of NHWC)"
                                                   : "";
      add_layout(layout,
                 say("its axes are stored in the order {}{}", fmt::join(order, ","), known));
    }
  }

  Message blocked(size_t axis, int64_t block) const {
    const int64_t extent = shape_[axis];
    const int64_t padded = round_up(extent, block);
    if (padded == extent) return say("its axis {} is stored in blocks of {}", axis, block);
    if (axis + 1 == shape_.size())
      return say("its rows are padded from {} to {} elements", extent, padded);
    if (padded == block && shape_.size() == 4)
      return say("it is NHWC, with the channels padded from {} to {}", extent, padded);
    return say("its axis {} is padded from {} to {}, and stored in blocks of {}", axis, extent,
               padded, block);
  }

  void add_blocked_layouts() {
    if (shape_.size() < 2 || shape_.size() > kMostOrderedAxes) return;
    for (const size_t axis : std::set<size_t>{1, shape_.size() - 1}) {
      for (const int block : kDeviceBlocks) {
        std::string tag = Layout::row_major(shape_.size()).tag();
        const char letter = std::exchange(tag[axis], static_cast<char>('A' + axis));
        const Layout layout = Layout::from_tag(fmt::format("{}{}{}", tag, block, letter));
        if (element_count(physical_shape(shape_, layout)) == element_count(actual_.shape))
          add_layout(layout, blocked(axis, block));
      }
    }
  }

  // An axis that is padded where it stands. For the last one, that is a blocked layout.
  void add_padded_axes() {
    for (int64_t axis = std::ssize(shape_) - 2; axis >= 0; --axis) {
      const int64_t extent = shape_[axis];
      Shape stored = shape_;
      const auto fits = [&](int block) {
        stored[axis] = round_up(extent, block);
        return element_count(stored) == element_count(actual_.shape);
      };
      if (std::ranges::none_of(kDeviceBlocks, fits)) continue;
      Slice slice(axis + 1);
      slice[axis].stop = extent;
      const auto undone = [actual = actual_, stored, slice] {
        return repack(view(actual, {}, stored), {.slice = slice});
      };
      suspects_.push_back(
          {Cause::kLayout, addressed(shape_, strided_addressing(0, row_major_strides(stored))),
           undone,
           say("its axis {0} is padded from {1} to {2}; pass `ModelSource::slice={3}:{1}`, and for "
               "raw data `ReadOptions::shape={4}`",
               axis, extent, stored[axis], fmt::join(std::vector<std::string_view>(axis, ":,"), ""),
               fmt::join(stored, ","))});
    }
  }

  // What comes of giving an array the wrong shape, and then moving its axes.
  void add_scrambles() {
    std::set<Shape> shapes = {actual_.shape};
    const auto is_long = [](int64_t extent) { return extent > 1; };
    if (std::ranges::count_if(shape_, is_long) <= int64_t{kMostReorderedAxes}) {
      for (const Order& order : orders_of(shape_)) shapes.insert(in_order(shape_, order));
    }
    for (const Shape& stored : shapes) {
      for (const Order& order : orders_of(stored)) {
        if (std::ranges::is_sorted(order)) continue;
        const auto undone = [actual = actual_, stored, order, shape = shape_] {
          return view(repack(view(actual, {}, stored), {.permute = order}), {}, shape);
        };
        suspects_.push_back(
            {Cause::kLayout,
             addressed(in_order(stored, order),
                       strided_addressing(0, in_order(row_major_strides(stored), order))),
             undone,
             say("it was transposed with the wrong shape; use "
                 "`eval_model()='reshape(permute(reshape(x, {}), {}), {})'`",
                 to_string(stored), fmt::join(order, ", "), to_string(shape_))});
      }
    }
  }

  void add_reversal(const std::set<size_t>& axes) {
    Addressing addressing = strided_addressing(0, row_major_strides(shape_));
    Slice slice(shape_.size());
    for (const size_t axis : axes) {
      if (shape_[axis] < 2) return;
      addressing.axes[axis].start = shape_[axis] - 1;
      slice[axis].step = addressing.axes[axis].step = -1;
    }
    const size_t first = *axes.begin();
    suspects_.push_back(
        {Cause::kReversed, addressed(shape_, addressing),
         [actual = actual_, slice] { return repack(actual, {.slice = slice}); },
         axes.size() == 1
             ? say("its axis {0} is reversed{1}; use `eval_model()='flip(x, axis={0})'`", first,
                   shape_[first] == 3 ? " (RGB and BGR)" : "")
             : say("its axes {0} and {1} are reversed; use `eval_model()='flip(x, axis=({0}, "
                   "{1}))'`",
                   first, *axes.rbegin())});
  }

  void add_reversals() {
    for (size_t gap = 0; gap < shape_.size(); ++gap) {
      for (size_t axis = 0; axis + gap < shape_.size(); ++axis) add_reversal({axis, axis + gap});
    }
  }

  void add_reading(Cause cause, const DType& dtype, Message detail) {
    const bool swaps = cause == Cause::kByteOrder;
    const auto value_at = [bytes = evidence_.actual_elements.bytes, dtype,
                           swaps](int64_t position) {
      const int64_t width = dtype.row().width();
      const uint64_t code = load_code(&bytes[position * width], width);
      return static_cast<double>(
          decode_real(dtype.row(), swaps ? __builtin_bswap64(code) >> (64 - 8 * width) : code));
    };
    const auto undone = [actual = actual_, dtype, swaps, shape = shape_] {
      Tensor result = view(actual, dtype, shape);
      if (swaps) result.payload = from_big_endian(result.payload, dtype);
      return result;
    };
    suspects_.push_back({cause, value_at, undone, std::move(detail)});
  }

  void add_other_readings() {
    if (actual_.dtype.bits() > 8)
      add_reading(Cause::kByteOrder, actual_.dtype,
                  say("its bytes are swapped; for raw data, pass `ReadOptions::endian=big`"));
    for (const DTypeRow& row : dtype_table()) {
      const bool is_real = row.kind == DTypeKind::kInteger || row.kind == DTypeKind::kFloat;
      if (!is_real || row.bits != actual_.dtype.bits() || row.name == actual_.dtype.name())
        continue;
      add_reading(Cause::kDType, dtype_of(row),
                  say("its bits are {0}, not {1}; pass `ReadOptions::dtype={0}` for raw data, or "
                      "else use `view(dtype)={0}`",
                      row.name, actual_.dtype.name()));
    }
  }

  // Of the sample: the actual value and the expected one. Codes at the ends of their range may have
  // been clipped, which would tilt the line, so they are left out if enough others remain.
  std::vector<std::pair<double, double>> pairs_to_fit() const {
    constexpr size_t kEnough = 32;
    std::vector<std::pair<double, double>> pairs;
    for (size_t i = 0; i < evidence_.positions.size(); ++i) {
      const double x = evidence_.actual_at(evidence_.positions[i]);
      if (std::isfinite(x) && std::isfinite(evidence_.values[i]))
        pairs.emplace_back(x, evidence_.values[i]);
    }
    if (actual_.dtype.kind() != DTypeKind::kInteger || actual_.dtype.bits() < 8) return pairs;
    std::vector<std::pair<double, double>> inner = pairs;
    std::erase_if(inner, [&row = actual_.dtype.row()](const auto& pair) {
      return pair.first == static_cast<double>(row.lowest()) ||
             pair.first == static_cast<double>(row.highest());
    });
    return inner.size() >= std::max(kEnough, pairs.size() / 2) ? inner : pairs;
  }

  // Least squares, and then the plainest numbers that the noise allows.
  void add_affine() {
    const std::vector<std::pair<double, double>> pairs = pairs_to_fit();
    const auto mean = [&](const auto& of) {
      double sum = 0;
      for (const auto& [x, y] : pairs) sum += of(x, y);
      return sum / static_cast<double>(pairs.size());
    };
    const double x_mean = mean([](double x, double) { return x; });
    const double y_mean = mean([](double, double y) { return y; });
    const double variance = mean([&](double x, double) { return (x - x_mean) * (x - x_mean); });
    const double slope =
        mean([&](double x, double y) { return (x - x_mean) * (y - y_mean); }) / variance;
    if (pairs.size() < 3 || !std::isnormal(slope)) return;
    const double noise = std::sqrt(
        mean([&](double x, double y) { return std::pow(y - y_mean - slope * (x - x_mean), 2); }) /
        static_cast<double>(pairs.size()));
    const double scale =
        plainest(slope, std::max(3 * noise / std::sqrt(variance), 1e-8 * std::abs(slope)));
    const double room = std::max(3 * noise, 1e-8 * std::abs(y_mean));
    double offset = plainest(y_mean - scale * x_mean, room);
    const bool is_codes = actual_.dtype.kind() == DTypeKind::kInteger;
    const double zero = std::nearbyint(x_mean - y_mean / scale) + 0.0;
    const bool has_zero_point = is_codes && std::abs(y_mean - scale * (x_mean - zero)) <=
                                                std::max(room, 1e-3 * std::abs(scale));
    if (has_zero_point) offset = 0.0 - zero * scale;
    const auto undone = [actual = actual_, shape = shape_, scale, offset] {
      return computed(in_lane(term_of(view(actual, {}, shape)), Lane::kFloat64) * literal(scale) +
                      literal(offset));
    };
    suspects_.push_back({Cause::kAffine,
                         [&evidence = evidence_, scale, offset](int64_t at) {
                           return evidence.actual_at(at) * scale + offset;
                         },
                         undone,
                         has_zero_point
                             ? say("it needs the scale {0} and the zero point {1}, an offset of "
                                   "{2:.9g}; use `eval_model()='(x {3} {4}) * {0}'`",
                                   scale, zero, offset, zero < 0 ? '+' : '-', std::abs(zero))
                             : say("it needs the scale {0} and the offset {1}; use "
                                   "`eval_model()='x * {0:#} {2} {3}'`",
                                   scale, offset, offset < 0 ? '-' : '+', std::abs(offset)),
                         is_codes ? std::abs(scale) : 0});
    if (!is_codes) return;
    const DTypeRow& row = actual_.dtype.row();
    std::tie(suspects_.back().low, suspects_.back().high) =
        std::minmax({static_cast<double>(row.lowest()) * scale + offset,
                     static_cast<double>(row.highest()) * scale + offset});
  }

  // The number of the fewest digits that is within `room` of the value.
  static double plainest(double value, double room) {
    if (std::abs(value) <= room) return 0;
    for (int digits = 1; digits < 17; ++digits) {
      double rounded = 0;
      if (reads_as(fmt::format("{:.{}g}", value, digits), rounded) &&
          std::abs(rounded - value) <= room)
        return rounded;
    }
    return value;
  }

  const Evidence& evidence_;
  const Tensor& actual_;
  const Shape& shape_;
  std::vector<Suspect> suspects_;
};

}  // namespace

double Evidence::actual_at(int64_t position) const {
  const DTypeRow& row = actual.dtype.row();
  return static_cast<double>(
      decode_real(row, load_code(&actual_elements.bytes[position * row.width()], row.width())));
}

std::vector<Suspect> suspects_for(const Evidence& evidence) { return Lineup(evidence).gather(); }

}  // namespace tensorctl
