// A plot that is worked out and ready to be drawn, in whatever medium.
#pragma once

#include <string>
#include <vector>

#include "show/axis.h"
#include "show/cells.h"
#include "show/histogram.h"

namespace tensorctl {

// The pixels that a medium has within the axes.
struct Room {
  int64_t width = 1;
  int64_t height = 1;
  int64_t pixel_height = 1;  // in pixel widths
  int64_t largest_zoom = 1;  // the most pixel widths that a heat map's cell should take
  bool even_zoom = false;    // so that a large cell is whole characters
};

struct Figure {
  enum class Kind { kNothing, kHeatMap, kVector, kHistogram };

  // A piece of the legend: "NaN (3)".
  struct Key {
    unsigned special_set = 0;
    std::string text;
  };

  // What a chart fills of one column, as places on the y axis.
  struct Bar {
    double low = 0;
    double high = 0;
  };

  Kind kind = Kind::kNothing;
  std::string title;  // printable
  std::vector<std::string> captions;
  std::vector<Key> keys;
  Shape shape;
  Tally total;

  Cut rows;  // a chart has one row, and a histogram a column a bin
  Cut columns;
  int64_t zoom_x = 1;  // pixels a cell
  int64_t zoom_y = 1;
  Axis x;
  Axis y;  // downward in a heat map, upward in a chart

  std::vector<Tally> cells;  // not of a histogram
  Reduction reduction = Reduction::kMean;
  Axis scale;  // of a heat map's colours, if any value is finite
  std::string low_label;
  std::string high_label;
  std::vector<std::optional<Bar>> bars;  // of a chart
  Histogram histogram;

  int64_t width() const { return columns.cells() * zoom_x; }
  int64_t height() const { return rows.cells() * zoom_y; }
  // Where a cell without specials is on the scale.
  double level(const Tally& cell) const { return scale.place_of(cell.reduced(reduction)); }
};

// The room that a medium gives each kind of figure.
struct Rooms {
  Room map;
  Room chart;
};

Figure figure_of(const Tensor& tensor, const PlotOptions& options, const Rooms& rooms,
                 const Context& context);

}  // namespace tensorctl
