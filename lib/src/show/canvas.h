// Pixels to draw on, and their PNG.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/bytes.h"
#include "show/palette.h"

namespace tensorctl {

struct Rectangle {
  int64_t x = 0;
  int64_t y = 0;
  int64_t width = 0;
  int64_t height = 0;

  int64_t right() const { return x + width; }
  int64_t bottom() const { return y + height; }
  Rectangle grown(int64_t by) const { return {x - by, y - by, width + 2 * by, height + 2 * by}; }
};

// Whatever is drawn beyond the edges is cut off.
class Canvas {
 public:
  static constexpr int64_t kAdvance = 12;    // from one character to the next
  static constexpr int64_t kCapHeight = 14;  // descenders reach four pixels further

  Canvas(int64_t width, int64_t height, Rgb paper);

  void fill(const Rectangle& area, Rgb colour);
  // A line around the area, outside it.
  void frame(const Rectangle& area, int64_t thickness, Rgb colour);
  // From the top left corner.
  void write(int64_t x, int64_t y, std::string_view ascii, Rgb colour);

  std::string png() const;

 private:
  int64_t width_;
  int64_t height_;
  std::vector<Rgb> pixels_;
};

}  // namespace tensorctl
