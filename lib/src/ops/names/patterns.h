// Patterns that list names, and carry parts of one name over to another.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorctl {

inline constexpr size_t kMaxExpansions = 100'000;

// As a shell does it: "{q,k}.{0..2}" gives six. A range keeps leading zeros, and braces may nest.
// Braces that hold neither a comma nor a range are text.
std::vector<std::string> expand_braces(std::string_view pattern);

using Captures = std::vector<std::string>;

// What each * of the pattern matches, the earlier ones as little as they can. Nothing else is
// special.
std::optional<Captures> match_stars(std::string_view pattern, std::string_view name);

// There is a capture for each *.
std::string fill_stars(std::string_view pattern, const Captures& captures);

}  // namespace tensorctl
