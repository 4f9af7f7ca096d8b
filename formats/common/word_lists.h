// Lists of names or extensions, written as one string with spaces between them.
#pragma once

#include <algorithm>
#include <string_view>

#include "core/strings.h"

namespace tensorctl {

inline bool is_among(std::string_view word, std::string_view words) {
  return std::ranges::count(split(words, ' '), word) > 0;
}

inline bool ends_with_any(std::string_view name, std::string_view endings) {
  return std::ranges::any_of(split(endings, ' '),
                             [&](std::string_view ending) { return name.ends_with(ending); });
}

}  // namespace tensorctl
