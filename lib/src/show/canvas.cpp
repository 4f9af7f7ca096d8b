#include "show/canvas.h"

#include <png.h>

#include <algorithm>

#include "core/fail.h"
#include "show/font.h"

namespace tensorctl {

Canvas::Canvas(int64_t width, int64_t height, Rgb paper)
    : width_(width), height_(height), pixels_(width * height, paper) {}

void Canvas::fill(const Rectangle& area, Rgb colour) {
  for (int64_t y = std::max<int64_t>(area.y, 0); y < std::min(area.bottom(), height_); ++y) {
    for (int64_t x = std::max<int64_t>(area.x, 0); x < std::min(area.right(), width_); ++x) {
      pixels_[y * width_ + x] = colour;
    }
  }
}

void Canvas::frame(const Rectangle& area, int64_t thickness, Rgb colour) {
  const Rectangle outer = area.grown(thickness);
  fill({outer.x, outer.y, outer.width, thickness}, colour);
  fill({outer.x, area.bottom(), outer.width, thickness}, colour);
  fill({outer.x, area.y, thickness, area.height}, colour);
  fill({area.right(), area.y, thickness, area.height}, colour);
}

void Canvas::write(int64_t x, int64_t y, std::string_view ascii, Rgb colour) {
  constexpr int64_t kDot = kAdvance / kGlyphPitch;
  for (const char c : ascii) {
    const std::string_view dots = glyph_of(c);
    for (int64_t i = 0; i < std::ssize(dots); ++i) {
      if (dots[i] != '#') continue;
      fill({x + i % kGlyphPitch * kDot, y + i / kGlyphPitch * kDot, kDot, kDot}, colour);
    }
    x += kAdvance;
  }
}

std::string Canvas::png() const {
  static_assert(sizeof(Rgb) == 3);
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = static_cast<png_uint_32>(width_);
  image.height = static_cast<png_uint_32>(height_);
  image.format = PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels_.data(), 0, nullptr) == 0) {
    fail(ErrorKind::kIo, "cannot encode the PNG: {}", static_cast<const char*>(image.message));
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace tensorctl
