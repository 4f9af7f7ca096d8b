#include "show/palette.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "show/tally.h"

namespace tensorctl {

Rgb scale_colour(double level) {
  constexpr std::array<Rgb, 6> kStops = {{{12, 14, 72},
                                          {28, 68, 148},
                                          {24, 126, 166},
                                          {44, 176, 138},
                                          {150, 212, 84},
                                          {252, 238, 92}}};
  const double along = level * (kStops.size() - 1);
  const size_t stop = std::min(static_cast<size_t>(along), kStops.size() - 2);
  const auto mix = [&](uint8_t Rgb::*channel) {
    return static_cast<uint8_t>(
        std::lround(std::lerp(kStops.at(stop).*channel, kStops.at(stop + 1).*channel,
                              along - static_cast<double>(stop))));
  };
  return {mix(&Rgb::red), mix(&Rgb::green), mix(&Rgb::blue)};
}

Rgb coarse_scale_colour(double level) {
  constexpr std::array<Rgb, 11> kSteps = {{{0, 0, 95},
                                           {0, 0, 135},
                                           {0, 95, 135},
                                           {0, 95, 175},
                                           {0, 135, 175},
                                           {0, 175, 175},
                                           {0, 215, 175},
                                           {95, 215, 135},
                                           {175, 215, 95},
                                           {215, 255, 95},
                                           {255, 255, 95}}};
  return kSteps.at(std::min(kSteps.size() - 1, static_cast<size_t>(level * kSteps.size())));
}

Marking marking_of(unsigned special_set) {
  if (special_set == 1U << kNan) return {{255, 0, 255}, 'N'};
  if (special_set == 1U << kPlusInfinity) return {{255, 0, 0}, 'P'};
  if (special_set == 1U << kMinusInfinity) return {{215, 215, 255}, 'M'};
  return {{255, 135, 0}, 'X'};
}

}  // namespace tensorctl
