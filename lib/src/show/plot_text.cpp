#include "show/plot_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "show/palette.h"

namespace tensorctl {
namespace {

using Kind = Figure::Kind;

constexpr PlotSize kSmallest = {24, 12};
// The title, the x axis, its labels, the scale or the marks, two captions, the keys and a prompt.
constexpr int64_t kOtherLines = 8;
constexpr int64_t kChartGutter = 13;  // for a label such as -1.234e-05, and the axis
constexpr int64_t kTallestChart = 20;
constexpr std::string_view kPlain = "\x1b[0m";

// The nearest in the cube of 6 x 6 x 6 colours that 256-colour terminals have.
int cube_index(Rgb colour) {
  const auto step = [](int value) { return value < 48 ? 0 : std::max(1, (value - 35) / 40); };
  return 16 + 36 * step(colour.red) + 6 * step(colour.green) + step(colour.blue);
}

Rgb level_colour(double level, Colours colours) {
  return colours == Colours::kTrue ? scale_colour(level) : coarse_scale_colour(level);
}

// A line that changes colour only where it must.
class Line {
 public:
  explicit Line(Colours colours) : colours_(colours) {}

  void add(std::string_view text, std::optional<Rgb> ink = {}, std::optional<Rgb> paper = {}) {
    std::string style = code(38, ink) + code(48, paper);
    if (style != style_) text_.append(style_.empty() ? "" : kPlain).append(style);
    style_ = std::move(style);
    text_ += text;
  }

  void add_mark(unsigned special_set) {
    const Marking marking = marking_of(special_set);
    add({&marking.letter, 1}, Rgb{}, marking.colour);
  }

  void add_level(double level) {
    constexpr std::array<std::string_view, 5> kShades = {"·", "░", "▒", "▓", "█"};
    if (colours_ != Colours::kNone) return add(" ", {}, level_colour(level, colours_));
    add(kShades.at(std::min(kShades.size() - 1, static_cast<size_t>(level * kShades.size()))));
  }

  std::string finish() {
    add("");
    return text_.erase(text_.find_last_not_of(' ') + 1) + "\n";
  }

 private:
  std::string code(int layer, std::optional<Rgb> colour) const {
    if (!colour || colours_ == Colours::kNone) return "";
    if (colours_ == Colours::k256) return fmt::format("\x1b[{};5;{}m", layer, cube_index(*colour));
    return fmt::format("\x1b[{};2;{};{};{}m", layer, colour->red, colour->green, colour->blue);
  }

  Colours colours_;
  std::string text_;
  std::string style_;
};

class Drawing {
 public:
  Drawing(const Figure& figure, Colours colours) : figure_(figure), colours_(colours) {}

  std::string draw() {
    if (!figure_.title.empty()) {
      text_ = colours_ == Colours::kNone ? figure_.title + "\n"
                                         : fmt::format("\x1b[1m{}{}\n", figure_.title, kPlain);
    }
    if (figure_.kind == Kind::kHeatMap) {
      heat_map();
    } else if (figure_.kind != Kind::kNothing) {
      chart();
    }
    for (const std::string& caption : figure_.captions) text_ += caption + "\n";
    keys();
    return text_;
  }

 private:
  // Gives each line, from the top, the first tick that falls on it.
  void label_lines(const std::vector<Tick>& ticks, int64_t lines, int64_t pixels, bool upward) {
    labels_.resize(lines);
    for (const Tick& tick : ticks) {
      // A tick on the border between two lines goes to the first.
      const int64_t pixel = Tick{tick.place * (1 - 1e-9)}.pixel(pixels);
      const int64_t line = pixel / ((pixels + lines - 1) / lines);
      std::string& label = labels_[upward ? lines - 1 - line : line];
      if (label.empty()) label = tick.label;
    }
    gutter_ = widest_label(ticks) + 1;
  }

  Line start_line(const std::string& label) const {
    Line line(colours_);
    line.add(fmt::format("{:>{}}{}", label + " ", gutter_, label.empty() ? "│" : "┤"));
    return line;
  }

  void x_axis() {
    const int64_t width = figure_.width();
    std::vector<bool> ticked(width);
    std::string labels;
    for (const Tick& tick : figure_.x.ticks_across(width)) {
      const int64_t size = std::ssize(tick.label);
      const int64_t middle = gutter_ + 1 + tick.pixel(width);
      const int64_t start =
          std::max<int64_t>(0, std::min(middle - size / 2, gutter_ + 2 + width - size));
      if (!labels.empty() && start <= std::ssize(labels)) continue;
      labels.resize(start, ' ');
      labels += tick.label;
      ticked[tick.pixel(width)] = true;
    }
    text_.append(gutter_, ' ') += "└";
    for (const bool tick : ticked) text_ += tick ? "┬" : "─";
    text_ += "\n" + labels + "\n";
  }

  const Tally& cell_at(int64_t x, int64_t y) const {
    return figure_.cells[y / figure_.zoom_y * figure_.columns.cells() + x / figure_.zoom_x];
  }

  Rgb colour_of(const Tally& cell) const {
    const unsigned set = cell.special_set();
    return set != 0 ? marking_of(set).colour : level_colour(figure_.level(cell), colours_);
  }

  // The character for the pixels from `top` to `bottom`, which may be one, or lie below the map.
  void add_pixels(Line& line, int64_t x, int64_t top, int64_t bottom) const {
    const Tally& upper = cell_at(x, top);
    if (bottom == figure_.height()) return line.add("▀", colour_of(upper));
    const Tally& lower = cell_at(x, bottom);
    if (upper.special_set() != 0 && upper.special_set() == lower.special_set()) {
      line.add_mark(upper.special_set());
    } else if (&upper == &lower) {
      line.add_level(figure_.level(upper));
    } else {
      line.add("▀", colour_of(upper), colour_of(lower));
    }
  }

  void heat_map() {
    const int64_t halves = colours_ == Colours::kNone ? 1 : 2;
    const int64_t lines = (figure_.height() + halves - 1) / halves;
    label_lines(figure_.y.ticks(std::min<int64_t>((lines + 1) / 2, 10)), lines, figure_.height(),
                false);
    for (int64_t i = 0; i < lines; ++i) {
      Line line = start_line(labels_[i]);
      for (int64_t x = 0; x < figure_.width(); ++x) {
        add_pixels(line, x, i * halves, i * halves + halves - 1);
      }
      text_ += line.finish();
    }
    x_axis();
    if (figure_.total.finite > 0) scale();
  }

  void scale() {
    constexpr int kLength = 20;
    Line line(colours_);
    line.add(figure_.low_label + " ");
    for (int i = 0; i < kLength; ++i) line.add_level(i / (kLength - 1.0));
    line.add(" " + figure_.high_label);
    text_ += line.finish();
  }

  // What a bar fills of a line, counted from the bottom. However small, it is never nothing.
  std::string_view piece_of(const Figure::Bar& bar, int64_t line) const {
    const int64_t lines = figure_.height();
    if (figure_.kind == Kind::kHistogram) {
      constexpr std::array<std::string_view, 9> kEighths = {" ", "▁", "▂", "▃", "▄",
                                                            "▅", "▆", "▇", "█"};
      const int64_t eighths = Tick{bar.high}.pixel(lines * 8) + 1;
      return kEighths.at(std::clamp<int64_t>(eighths - line * 8, 0, 8));
    }
    const auto fills = [&](int64_t half) {
      return Tick{bar.low}.pixel(lines * 2) <= half && half <= Tick{bar.high}.pixel(lines * 2);
    };
    constexpr std::array<std::string_view, 4> kHalves = {" ", "▄", "▀", "█"};
    return kHalves.at((fills(line * 2) ? 1 : 0) + (fills(line * 2 + 1) ? 2 : 0));
  }

  void chart() {
    const int64_t lines = figure_.height();
    const bool has_bars = figure_.total.finite > 0 || figure_.kind == Kind::kHistogram;
    if (has_bars) label_lines(figure_.y.ticks(lines / 2), lines, lines, true);
    if (figure_.kind == Kind::kVector && !figure_.keys.empty()) marks_above();
    for (int64_t i = 0; has_bars && i < lines; ++i) {
      Line line = start_line(labels_[i]);
      for (int64_t x = 0; x < figure_.width(); ++x) {
        const auto& bar = figure_.bars[x / figure_.zoom_x];
        line.add(bar ? piece_of(*bar, lines - 1 - i) : " ", kBarColour);
      }
      text_ += line.finish();
    }
    x_axis();
  }

  void marks_above() {
    Line line = start_line("");
    for (int64_t x = 0; x < figure_.width(); ++x) {
      const unsigned set = cell_at(x, 0).special_set();
      set != 0 ? line.add_mark(set) : line.add(" ");
    }
    text_ += line.finish();
  }

  void keys() {
    if (figure_.keys.empty()) return;
    Line line(colours_);
    for (const Figure::Key& key : figure_.keys) {
      line.add_mark(key.special_set);
      line.add((colours_ == Colours::kNone ? " = " : " ") + key.text + "  ");
    }
    text_ += line.finish();
  }

  const Figure& figure_;
  Colours colours_;
  std::string text_;
  std::vector<std::string> labels_;  // of the lines
  int64_t gutter_ = 1;               // the columns left of the y axis
};

}  // namespace

Rooms text_rooms(const Tensor& tensor, const PlotOptions& options, Colours colours) {
  const PlotSize size = options.size.value_or(PlotSize{80, 24});
  const int64_t width = std::clamp(size.width, kSmallest.width, kLongestSide);
  const int64_t lines = std::clamp(size.height, kSmallest.height, kLongestSide) - kOtherLines;
  int64_t longest = 0;
  for (const int64_t extent : tensor.shape) longest = std::max(longest, extent);
  // With colours, a character is two pixels: its upper half and its lower one.
  const int64_t halves = colours == Colours::kNone ? 1 : 2;
  return {.map = {.width = width - std::ssize(std::to_string(longest)) - 3,
                  .height = lines * halves,
                  .pixel_height = 2 / halves,
                  .largest_zoom = 4,
                  .even_zoom = true},
          .chart = {.width = width - kChartGutter, .height = std::min(lines, kTallestChart)}};
}

std::string plot_text(const Tensor& tensor, const PlotOptions& options, Colours colours,
                      const Context& context) {
  const Figure figure = figure_of(tensor, options, text_rooms(tensor, options, colours), context);
  return Drawing(figure, colours).draw();
}

}  // namespace tensorctl
