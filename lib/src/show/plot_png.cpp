// Figures in pixels.
#include <algorithm>
#include <map>

#include "core/fail.h"
#include "core/strings.h"
#include "os/output.h"
#include "show/canvas.h"
#include "show/figure.h"

namespace tensorctl {
namespace {

using Kind = Figure::Kind;

constexpr Rgb kPaper = {255, 255, 255};
constexpr Rgb kInk = {24, 24, 32};
constexpr Rgb kSoftInk = {84, 88, 100};
constexpr Rgb kGrid = {230, 232, 236};

constexpr int64_t kSmallestSide = 64;
constexpr int64_t kLargestSide = 4096;
constexpr int64_t kMargin = 16;
constexpr int64_t kLine = 24;  // from one line of text to the next
constexpr int64_t kTick = 5;
constexpr int64_t kLabelGap = kTick + 5;
constexpr int64_t kScaleWidth = 16;
constexpr int64_t kShortestScale = 120;
constexpr int64_t kAdvance = Canvas::kAdvance;
constexpr int64_t kCapHeight = Canvas::kCapHeight;

Rooms rooms_for(const PlotOptions& options) {
  const PlotSize size = options.size.value_or(PlotSize{640, options.histogram ? 320 : 480});
  if (std::min(size.width, size.height) < kSmallestSide ||
      std::max(size.width, size.height) > kLargestSide) {
    fail(ErrorKind::kUsage,
         "each side of a PNG's `PlotOptions::size` must be from {} to {} pixels, not {}x{}",
         kSmallestSide, kLargestSide, size.width, size.height);
  }
  return {.map = {.width = size.width, .height = size.height, .largest_zoom = size.width / 8},
          .chart = {.width = size.width, .height = options.size ? size.height : 320}};
}

// The font has only ASCII. A very long title loses its middle, since names differ at their ends.
std::string ascii_title(std::string_view title) {
  constexpr size_t kHalf = 100;
  std::string text;
  for (const char c : title) {
    const auto byte = static_cast<uint8_t>(c);
    text += byte < 0x80 ? std::string(1, c) : fmt::format("\\x{:02x}", byte);
  }
  if (text.size() > 2 * kHalf) text.replace(kHalf, text.size() - 2 * kHalf, "...");
  return text;
}

int64_t width_of(std::string_view text) { return std::ssize(text) * kAdvance; }

int64_t width_of(const Figure::Key& key) { return kLine + width_of(key.text) + kMargin; }

// Where everything goes: the title, a vector's marks, the axes with any scale beside them, the
// captions and the keys.
struct Page {
  std::vector<std::string> title;
  std::vector<Tick> x_ticks;
  std::vector<Tick> y_ticks;
  std::vector<Tick> scale_ticks;
  Rectangle area;
  Rectangle scale;
  int64_t captions_y = 0;
  int64_t width = 0;
  int64_t height = 0;
};

// Both ends, and the round numbers that keep clear of them.
std::vector<Tick> scale_ticks(const Figure& figure, int64_t length) {
  std::vector<Tick> ticks = {{0, figure.low_label}, {1, figure.high_label}};
  for (const Tick& tick : figure.scale.ticks(length / (2 * kLine))) {
    const int64_t pixel = tick.pixel(length);
    if (pixel >= kLine && pixel < length - kLine) ticks.push_back(tick);
  }
  return ticks;
}

Page page_for(const Figure& figure) {
  Page page;
  const bool drawn = figure.kind != Kind::kNothing;
  if (drawn) {
    page.x_ticks = figure.x.ticks_across(figure.width() / kAdvance);
    if (figure.kind != Kind::kVector || figure.total.finite > 0) {
      page.y_ticks = figure.y.ticks(std::min<int64_t>(figure.height() / (3 * kLine / 2), 10));
    }
    const int64_t overhang = widest_label(page.x_ticks) * kAdvance / 2;
    page.area = {kMargin + std::max(widest_label(page.y_ticks) * kAdvance + kLabelGap, overhang), 0,
                 figure.width(), figure.height()};
    page.width = page.area.right() + overhang;
  }
  if (figure.kind == Kind::kHeatMap && figure.total.finite > 0) {
    page.scale = {page.area.right() + kLine, 0, kScaleWidth,
                  std::max(figure.height(), kShortestScale)};
    page.scale_ticks = scale_ticks(figure, page.scale.height);
    page.width = page.scale.right() + kLabelGap + widest_label(page.scale_ticks) * kAdvance;
  }
  int64_t keys = 0;
  for (const Figure::Key& key : figure.keys) keys += width_of(key);
  const std::string title = ascii_title(figure.title);
  page.width = std::max(page.width, kMargin + std::max(keys, width_of(title.substr(0, 56))));
  for (const std::string& caption : figure.captions) {
    page.width = std::max(page.width, kMargin + width_of(caption));
  }
  const auto across = static_cast<size_t>((page.width - kMargin) / kAdvance);
  for (size_t at = 0; at < title.size(); at += across) {
    page.title.push_back(title.substr(at, across));
  }
  page.width += kMargin;

  const bool has_marks = figure.kind == Kind::kVector && !figure.keys.empty();
  page.area.y = page.scale.y = kMargin + (std::ssize(page.title) + (has_marks ? 1 : 0)) * kLine + 8;
  page.captions_y =
      drawn ? std::max(page.area.bottom() + kLine, page.scale.bottom()) + kMargin : page.area.y;
  page.height =
      page.captions_y + (std::ssize(figure.captions) + (keys > 0 ? 1 : 0)) * kLine + kMargin / 2;
  return page;
}

Rectangle cell_area(const Figure& figure, const Rectangle& area, int64_t cell) {
  const int64_t across = figure.columns.cells();
  return {area.x + cell % across * figure.zoom_x, area.y + cell / across * figure.zoom_y,
          figure.zoom_x, figure.zoom_y};
}

// Fills the cells that have specials. A lone pixel is easily missed, so those of a rare kind get a
// halo, which no other marked cell is hidden by.
void draw_marks(Canvas& canvas, const Figure& figure,
                const std::function<Rectangle(int64_t cell)>& area_of) {
  constexpr int64_t kMostHalos = 64;
  constexpr int64_t kVisible = 7;
  std::map<char, int64_t> counts;
  const auto for_each_mark = [&](const auto& visit) {
    for (int64_t i = 0; i < std::ssize(figure.cells); ++i) {
      const unsigned set = figure.cells[i].special_set();
      if (set != 0) visit(area_of(i), marking_of(set));
    }
  };
  for_each_mark([&](const Rectangle&, const Marking& marking) { ++counts[marking.letter]; });
  for (const bool outline : {true, false}) {
    for_each_mark([&](const Rectangle& area, const Marking& marking) {
      const int64_t halo = (kVisible - std::min(area.width, area.height)) / 2;
      if (halo <= 0 || counts[marking.letter] > kMostHalos) return;
      canvas.fill(area.grown(outline ? halo + 1 : halo), outline ? kInk : marking.colour);
    });
  }
  for_each_mark(
      [&](const Rectangle& area, const Marking& marking) { canvas.fill(area, marking.colour); });
}

void draw_heat_map(Canvas& canvas, const Figure& figure, const Page& page) {
  for (int64_t i = 0; i < std::ssize(figure.cells); ++i) {
    if (figure.cells[i].finite == 0) continue;
    canvas.fill(cell_area(figure, page.area, i), scale_colour(figure.level(figure.cells[i])));
  }
  draw_marks(canvas, figure, [&](int64_t cell) { return cell_area(figure, page.area, cell); });
  if (page.scale_ticks.empty()) return;
  const Rectangle& scale = page.scale;
  for (int64_t i = 0; i < scale.height; ++i) {
    canvas.fill({scale.x, scale.bottom() - 1 - i, scale.width, 1},
                scale_colour(static_cast<double>(i) / static_cast<double>(scale.height - 1)));
  }
  canvas.frame(scale, 1, kSoftInk);
  for (const Tick& tick : page.scale_ticks) {
    const int64_t y = scale.bottom() - 1 - tick.pixel(scale.height);
    canvas.fill({scale.right(), y, kTick, 1}, kSoftInk);
    canvas.write(scale.right() + kLabelGap, y - kCapHeight / 2, tick.label, kSoftInk);
  }
}

void draw_chart(Canvas& canvas, const Figure& figure, const Page& page) {
  constexpr int64_t kThinnest = 2;
  const Rectangle& area = page.area;
  for (const Tick& tick : page.y_ticks) {
    canvas.fill({area.x, area.bottom() - 1 - tick.pixel(area.height), area.width, 1}, kGrid);
  }
  for (int64_t i = 0; i < std::ssize(figure.bars); ++i) {
    const auto& bar = figure.bars[i];
    if (!bar) continue;
    const int64_t low = std::min(Tick{bar->low}.pixel(area.height), area.height - kThinnest);
    const int64_t top = std::max(Tick{bar->high}.pixel(area.height) + 1, low + kThinnest);
    canvas.fill({area.x + i * figure.zoom_x, area.bottom() - top,
                 figure.zoom_x - (figure.zoom_x > 3 ? 1 : 0), top - low},
                kBarColour);
  }
  draw_marks(canvas, figure, [&](int64_t cell) {
    return Rectangle{area.x + cell * figure.zoom_x, area.y - kLine + 4, figure.zoom_x, kCapHeight};
  });
}

void draw_axes(Canvas& canvas, const Figure& figure, const Page& page) {
  const Rectangle& area = page.area;
  canvas.frame(area, 1, kSoftInk);
  for (const Tick& tick : page.x_ticks) {
    const int64_t x = area.x + tick.pixel(area.width);
    canvas.fill({x, area.bottom(), 1, kTick}, kSoftInk);
    canvas.write(x - width_of(tick.label) / 2 + 1, area.bottom() + kLabelGap, tick.label, kSoftInk);
  }
  for (const Tick& tick : page.y_ticks) {
    const int64_t pixel = tick.pixel(area.height);
    const int64_t y = figure.kind == Kind::kHeatMap ? area.y + pixel : area.bottom() - 1 - pixel;
    canvas.fill({area.x - kTick, y, kTick, 1}, kSoftInk);
    canvas.write(area.x - kLabelGap - width_of(tick.label) + 2, y - kCapHeight / 2, tick.label,
                 kSoftInk);
  }
}

void draw_words(Canvas& canvas, const Figure& figure, const Page& page) {
  for (int64_t i = 0; i < std::ssize(page.title); ++i) {
    canvas.write(kMargin, kMargin + i * kLine, page.title[i], kInk);
  }
  int64_t y = page.captions_y;
  for (const std::string& caption : figure.captions) {
    canvas.write(kMargin, y, caption, kSoftInk);
    y += kLine;
  }
  int64_t x = kMargin;
  for (const Figure::Key& key : figure.keys) {
    const Rectangle swatch{x + 1, y, kCapHeight, kCapHeight};
    canvas.fill(swatch, marking_of(key.special_set).colour);
    canvas.frame(swatch, 1, kInk);
    canvas.write(x + kLine, y, key.text, kInk);
    x += width_of(key);
  }
}

}  // namespace

struct PlotFile::State {
  State(const std::string& path, bool force) : output(path, force) {}

  Output output;
  std::string png;
};

PlotFile::PlotFile(const std::string& path, bool force) {
  with_error_context(path == "-" ? "standard output" : path, {}, [&] {
    if (!Output::is_stream(path) && !lower_case(path).ends_with(".png")) {
      fail(ErrorKind::kUsage, "a plot is written as PNG; end the name with .png");
    }
    Output::refuse_terminal(path,
                            say("give `PlotFile::path=FILE.png`, or leave `PlotFile::path` out"));
    state_ = std::make_unique<State>(path, force);
  });
}

PlotFile::~PlotFile() = default;

void PlotFile::draw(const Tensor& tensor, const PlotOptions& options, const Context& context) {
  const Figure figure = figure_of(tensor, options, rooms_for(options), context);
  const Page page = page_for(figure);
  Canvas canvas(page.width, page.height, kPaper);
  // The axes come first, since a mark at the edge may reach over them.
  if (figure.kind != Kind::kNothing) {
    draw_axes(canvas, figure, page);
    (figure.kind == Kind::kHeatMap ? draw_heat_map : draw_chart)(canvas, figure, page);
  }
  draw_words(canvas, figure, page);
  state_->png = canvas.png();
}

void PlotFile::commit() {
  if (state_->png.empty())
    fail(ErrorKind::kUsage, "there is no tensor to plot; check the selection");
  state_->output.write(state_->png);
  state_->output.commit();
}

}  // namespace tensorctl
