// Figures in characters.
#pragma once

#include "show/figure.h"

namespace tensorctl {

inline constexpr int64_t kLongestSide = 65535;  // in characters

// The room that a terminal of PlotOptions::size leaves for each kind of figure.
Rooms text_rooms(const Tensor& tensor, const PlotOptions& options, Colours colours);

}  // namespace tensorctl
