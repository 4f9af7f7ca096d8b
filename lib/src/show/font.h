// A bitmap font for printable ASCII, five dots wide and seven high, with two more for descenders.
#pragma once

#include <cstdint>
#include <string_view>

namespace tensorctl {

inline constexpr std::int64_t kGlyphPitch = 6;

// Rows of kGlyphPitch characters from the top, with '#' for ink. Any other byte looks like '?'.
std::string_view glyph_of(char c);

}  // namespace tensorctl
