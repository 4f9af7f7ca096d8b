#include "show/figure.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/checked.h"
#include "core/message.h"
#include "core/strings.h"
#include "show/subject.h"

namespace tensorctl {
namespace {

using Kind = Figure::Kind;

constexpr int64_t kMostCells = 1024;  // along an axis, which bounds the tallies at 64 MiB
constexpr int64_t kUsualBins = 64;

std::vector<size_t> long_axes(const Shape& shape) {
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

// Keeps the last two long axes, or the two before what looks like an image's channels.
std::string fitting_slice(const Shape& shape) {
  std::vector<size_t> axes = long_axes(shape);
  const auto from_end = [&](size_t i) { return shape[axes[axes.size() - i]]; };
  if (from_end(1) <= 4 && std::min(from_end(2), from_end(3)) > 4) axes.pop_back();
  std::vector<std::string_view> terms(shape.size(), "0");
  terms[axes.back()] = terms[axes[axes.size() - 2]] = ":";
  return fmt::format("{}", fmt::join(terms, ","));
}

void check_options(const PlotOptions& options, const Room& chart) {
  if (const auto range = options.range) {
    if (!std::isfinite(range->low) || !std::isfinite(range->high) || range->low >= range->high) {
      fail(ErrorKind::kUsage, "the range needs two finite numbers, the lower first, not {},{}",
           range->low, range->high);
    }
  }
  if (options.bins && (*options.bins < 1 || *options.bins > chart.width)) {
    fail(ErrorKind::kUsage,
         "there is room for 1 to {} bins, not {}; ask for fewer, or raise the width with "
         "`PlotOptions::size`",
         chart.width, *options.bins);
  }
}

Cut cut_for(int64_t extent, int64_t pixels) {
  return {extent, ceil_div(extent, std::clamp<int64_t>(pixels, 1, kMostCells))};
}

// Ticks point at the middle of their element.
Axis index_axis(const Cut& cut) {
  return {.low = -0.5,
          .high = static_cast<double>(cut.cells()) * static_cast<double>(cut.step) - 0.5,
          .whole = true,
          .last_tick = static_cast<double>(cut.extent - 1)};
}

// Elements are square, unless that would leave a side less than a third of its room.
void fit_map(Figure& figure, int64_t rows, int64_t columns, const Room& room) {
  const int64_t room_height = room.height * room.pixel_height;
  const double scale = std::min(static_cast<double>(room.width) / static_cast<double>(columns),
                                static_cast<double>(room_height) / static_cast<double>(rows));
  const auto length = [&](int64_t extent, int64_t most) {
    return std::max<int64_t>(std::llround(static_cast<double>(extent) * scale), most / 3);
  };
  const auto zoom = [&](int64_t pixels, const Cut& cut) {
    const int64_t most = std::clamp<int64_t>(pixels / cut.cells(), 1, room.largest_zoom);
    return room.even_zoom && most > 1 ? most / 2 * 2 : most;
  };
  const int64_t width = length(columns, room.width);
  const int64_t height = length(rows, room_height);
  figure.columns = cut_for(columns, width);
  figure.rows = cut_for(rows, height / room.pixel_height);
  figure.zoom_x = zoom(width, figure.columns);
  figure.zoom_y = std::max<int64_t>(1, zoom(height, figure.rows) / room.pixel_height);
}

void fit_chart(Figure& figure, const Cut& columns, const Room& room) {
  figure.columns = columns;
  figure.zoom_x = std::clamp<int64_t>(room.width / columns.cells(), 1, ceil_div(room.width, 8));
  figure.zoom_y = room.height;
}

void tally(Figure& figure, const Tensor& subject, const Context& context) {
  figure.cells = tally_cells(subject, figure.rows, figure.columns, context);
  for (const Tally& cell : figure.cells) figure.total.add(cell);
  figure.x = index_axis(figure.columns);
}

// What a cell shows: one number, or without a reduction all from its least to its greatest.
ValueRange shown_by(const Tally& cell, std::optional<Reduction> reduction) {
  if (!reduction) return {cell.min, cell.max};
  return {cell.reduced(*reduction), cell.reduced(*reduction)};
}

// Only if some value is finite.
ValueRange shown_by(const std::vector<Tally>& cells, std::optional<Reduction> reduction) {
  ValueRange all{INFINITY, -INFINITY};
  for (const Tally& cell : cells) {
    if (cell.finite == 0) continue;
    const ValueRange own = shown_by(cell, reduction);
    all = {std::min(all.low, own.low), std::max(all.high, own.high)};
  }
  return all;
}

std::string_view name_of(Reduction reduction) {
  constexpr std::array<std::string_view, 4> kNames = {"mean", "minimum", "maximum",
                                                      "largest magnitude"};
  return kNames.at(static_cast<size_t>(reduction));
}

void make_heat_map(Figure& figure, const PlotOptions& options) {
  figure.kind = Kind::kHeatMap;
  figure.y = index_axis(figure.rows);
  if (figure.rows.step > 1 || figure.columns.step > 1) {
    figure.captions.push_back(fmt::format("a cell is the {} of {} x {} elements",
                                          name_of(figure.reduction), figure.rows.step,
                                          figure.columns.step));
  } else if (figure.reduction == Reduction::kAbsMax) {
    figure.captions.emplace_back("a cell is the magnitude of an element");
  }
  if (figure.total.finite == 0) return;
  const ValueRange shown = shown_by(figure.cells, figure.reduction);
  const ValueRange range = options.range.value_or(spread(shown.low, shown.high));
  figure.scale = {range.low, range.high};
  figure.low_label = (shown.low < range.low ? "<=" : "") + figure.scale.label(range.low);
  figure.high_label = (shown.high > range.high ? ">=" : "") + figure.scale.label(range.high);
}

void make_vector(Figure& figure, const PlotOptions& options) {
  figure.kind = Kind::kVector;
  if (figure.columns.step > 1 || figure.reduction == Reduction::kAbsMax) {
    figure.captions.push_back(fmt::format("a column is the {} of {}",
                                          options.reduction ? name_of(figure.reduction) : "range",
                                          counted(figure.columns.step, "element")));
  }
  figure.bars.resize(figure.cells.size());
  if (figure.total.finite == 0) return;
  const ValueRange shown = shown_by(figure.cells, options.reduction);
  const ValueRange range = options.range.value_or(spread(shown.low, shown.high));
  figure.y = {range.low, range.high};
  if (shown.low < range.low || shown.high > range.high) {
    figure.captions.emplace_back("values beyond the range are drawn at its ends");
  }
  for (size_t i = 0; i < figure.cells.size(); ++i) {
    if (figure.cells[i].finite == 0) continue;
    const ValueRange own = shown_by(figure.cells[i], options.reduction);
    figure.bars[i] = {figure.y.place_of(own.low), figure.y.place_of(own.high)};
  }
}

void make_histogram(Figure& figure, const PlotOptions& options, const Room& room) {
  const Histogram& histogram = figure.histogram;
  figure.total = histogram.total;
  if (histogram.counts.empty()) return;
  figure.kind = Kind::kHistogram;
  const int64_t bins = std::ssize(histogram.counts);
  fit_chart(figure, {bins, 1}, room);
  const int64_t tallest = *std::max_element(histogram.counts.begin(), histogram.counts.end());
  figure.x = {histogram.edges.front(), histogram.edges.back(), histogram.whole};
  figure.y = {0, static_cast<double>(std::max<int64_t>(tallest, 1)), true, options.log_counts};
  for (const int64_t count : histogram.counts) {
    std::optional<Figure::Bar>& bar = figure.bars.emplace_back();
    if (count > 0) bar = {0, figure.y.place_of(static_cast<double>(count))};
  }
  const double width = histogram.edges[1] - histogram.edges[0];
  figure.captions.push_back(fmt::format("{} of width {:.{}g}{}", counted(bins, "bin"), width,
                                        histogram.whole ? 12 : 4,
                                        options.log_counts ? ", counts on a log scale" : ""));
  if (histogram.below + histogram.above > 0) {
    figure.captions.push_back(
        fmt::format("{} below the range and {} above it", histogram.below, histogram.above));
  }
}

std::string summary_of(const Tally& total, const DType& dtype) {
  if (total.finite == 0) return total.special_set() == 0 ? "no elements" : "no finite values";
  const ValueRange range = spread(total.min, total.max);
  const Axis axis{range.low, range.high, dtype.kind() <= DTypeKind::kInteger};
  return fmt::format(
      "{}min {}, max {}, mean {}", dtype.kind() == DTypeKind::kComplex ? "magnitudes: " : "",
      axis.label(total.min), axis.label(total.max), axis.label(total.reduced(Reduction::kMean)));
}

void add_keys(Figure& figure) {
  constexpr std::array<std::string_view, kSpecials> kNames = {"NaN", "+inf", "-inf"};
  for (size_t kind = 0; kind < kSpecials; ++kind) {
    const int64_t count = figure.total.specials.at(kind);
    if (count == 0) continue;
    figure.keys.push_back({1U << kind, fmt::format("{} ({})", kNames.at(kind), count)});
  }
  if (figure.cells.empty() && !figure.keys.empty()) {
    std::vector<std::string> texts;
    for (const Figure::Key& key : std::exchange(figure.keys, {})) texts.push_back(key.text);
    figure.captions.push_back(fmt::format("not drawn: {}", fmt::join(texts, ", ")));
  }
  const auto mixed = [](const Tally& cell) { return std::popcount(cell.special_set()) > 1; };
  if (std::any_of(figure.cells.begin(), figure.cells.end(), mixed)) {
    figure.keys.push_back({(1U << kSpecials) - 1, "mixed"});
  }
}

}  // namespace

Figure figure_of(const Tensor& tensor, const PlotOptions& options, const Rooms& rooms,
                 const Context& context) {
  check_options(options, rooms.chart);
  const Tensor subject = subject_of(tensor, options.slice, "plot");
  const Shape& shape = subject.shape;
  const std::vector<size_t> axes = long_axes(shape);
  Figure figure{.title = printable(options.title),
                .shape = shape,
                .reduction = options.reduction.value_or(Reduction::kMean)};
  // An empty tensor goes this way too, so that its checksum is read.
  if (options.histogram || element_count(shape) == 0) {
    figure.histogram =
        histogram_of(subject, options, std::min(kUsualBins, rooms.chart.width), context);
    if (options.histogram) make_histogram(figure, options, rooms.chart);
  } else if (axes.size() <= 1) {
    fit_chart(figure, cut_for(element_count(shape), rooms.chart.width), rooms.chart);
    tally(figure, subject, context);
    make_vector(figure, options);
  } else if (axes.size() == 2) {
    fit_map(figure, shape[axes[0]], shape[axes[1]], rooms.map);
    tally(figure, subject, context);
    make_heat_map(figure, options);
  } else {
    throw error_with(ErrorKind::kUsage,
                     say("a heat map has two axes, but the {} {} has {} longer than 1; choose two, "
                         "as with `ModelSource::slice='{}'`, or pass `PlotOptions::histogram`",
                         options.slice.empty() ? "shape" : "slice's shape", to_string(shape),
                         axes.size(), fitting_slice(tensor.shape)),
                     tensor.origin().file, tensor.name);
  }
  figure.captions.insert(figure.captions.begin(), summary_of(figure.total, subject.dtype));
  add_keys(figure);
  return figure;
}

}  // namespace tensorctl
