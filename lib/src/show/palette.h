// The colours of plots.
#pragma once

#include <cstdint>

namespace tensorctl {

struct Rgb {
  std::uint8_t red = 0;
  std::uint8_t green = 0;
  std::uint8_t blue = 0;

  friend bool operator==(const Rgb&, const Rgb&) = default;
};

// From 0, dark blue, to 1, yellow. It grows lighter all the way, so it reads in grey too.
Rgb scale_colour(double level);
// The same in the steps that a 256-colour terminal has. Its nearest colours would not keep order.
Rgb coarse_scale_colour(double level);

inline constexpr Rgb kBarColour = {38, 130, 165};

// What stands for a set of specials that is not empty. Its colour is far from the scale's.
struct Marking {
  Rgb colour;
  char letter = ' ';
};
Marking marking_of(unsigned special_set);

}  // namespace tensorctl
