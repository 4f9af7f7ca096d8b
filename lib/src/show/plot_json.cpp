// The numbers behind a figure in characters.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "show/plot_text.h"
#include "show/subject.h"

namespace tensorctl {
namespace {

std::string cell_json(const Tally& cell, Reduction reduction) {
  const unsigned set = cell.special_set();
  if (set == 0) return fmt::format("{}", cell.reduced(reduction));
  if (set == 1U << kPlusInfinity) return R"("inf")";
  return set == 1U << kMinusInfinity ? R"("-inf")" : R"("nan")";
}

std::string cells_json(const Figure& figure) {
  const int64_t across = figure.columns.cells();
  std::string rows;
  for (int64_t i = 0; i < std::ssize(figure.cells); ++i) {
    rows += i == 0 ? "[" : i % across == 0 ? ",[" : ",";
    rows += cell_json(figure.cells[i], figure.reduction);
    if ((i + 1) % across == 0) rows += ']';
  }
  return fmt::format(R"(,"cell":[{},{}],"values":[{}])", figure.rows.step, figure.columns.step,
                     rows);
}

}  // namespace

std::string plot_json(const Tensor& tensor, const PlotOptions& options, const Context& context) {
  Rooms rooms = text_rooms(tensor, options, Colours::kNone);
  // Numbers need no room.
  if (options.histogram) rooms.chart.width = kLongestSide;
  const Figure figure = figure_of(tensor, options, rooms, context);
  const Tally& total = figure.total;
  const auto statistic = [&](Reduction reduction) {
    return total.finite > 0 ? fmt::format("{}", total.reduced(reduction)) : "null";
  };
  const Histogram& histogram = figure.histogram;
  const std::string rest =
      options.histogram
          ? fmt::format(R"(,"edges":[{}],"counts":[{}],"below":{},"above":{})",
                        fmt::join(histogram.edges, ","), fmt::join(histogram.counts, ","),
                        histogram.below, histogram.above)
          : cells_json(figure);
  return json_head(tensor, figure.shape) +
         fmt::format(R"(,"min":{},"max":{},"mean":{},"nan":{},"posinf":{},"neginf":{})",
                     statistic(Reduction::kMin), statistic(Reduction::kMax),
                     statistic(Reduction::kMean), total.specials[kNan],
                     total.specials[kPlusInfinity], total.specials[kMinusInfinity]) +
         rest + "}\n";
}

}  // namespace tensorctl
