// The numbers behind a figure in characters.
#include <span>

#include "show/plot_text.h"
#include "show/subject.h"

namespace tensorctl {
namespace {

std::string cell_json(const Tally& cell, Reduction reduction) {
  const unsigned set = cell.special_set();
  if (set == 0) return json_number(cell.reduced(reduction));
  if (set == 1U << kPlusInfinity) return json_string("inf");
  return json_string(set == 1U << kMinusInfinity ? "-inf" : "nan");
}

std::string cells_json(const Figure& figure) {
  const size_t across = figure.columns.cells();
  std::vector<std::span<const Tally>> rows;
  for (size_t at = 0; at < figure.cells.size(); at += across)
    rows.emplace_back(&figure.cells[at], across);
  return json_list(rows, [&](std::span<const Tally> row) {
    return json_list(row, [&](const Tally& cell) { return cell_json(cell, figure.reduction); });
  });
}

}  // namespace

std::string plot_json(const Tensor& tensor, const PlotOptions& options, const Context& context) {
  Rooms rooms = text_rooms(tensor, options, Colours::kNone);
  // Numbers need no room.
  if (options.histogram) rooms.chart.width = kLongestSide;
  const Figure figure = figure_of(tensor, options, rooms, context);
  const Tally& total = figure.total;
  const auto statistic = [&](Reduction reduction) {
    return total.finite > 0 ? json_number(total.reduced(reduction)) : "null";
  };
  JsonObject object = json_head(tensor, figure.shape);
  object.json("min", statistic(Reduction::kMin))
      .json("max", statistic(Reduction::kMax))
      .json("mean", statistic(Reduction::kMean))
      .number("nan", total.specials[kNan])
      .number("posinf", total.specials[kPlusInfinity])
      .number("neginf", total.specials[kMinusInfinity]);
  if (!options.histogram) {
    return object.json("cell", to_string(Shape{figure.rows.step, figure.columns.step}))
        .json("values", cells_json(figure))
        .line();
  }
  const Histogram& histogram = figure.histogram;
  return object.json("edges", json_list(histogram.edges, json_number))
      .json("counts",
            json_list(histogram.counts, [](int64_t count) { return std::to_string(count); }))
      .number("below", histogram.below)
      .number("above", histogram.above)
      .line();
}

}  // namespace tensorctl
