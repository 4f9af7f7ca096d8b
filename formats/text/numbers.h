// The spelling of single values.
#pragma once

#include <optional>
#include <string_view>

#include "core/scalar.h"
#include "core/strings.h"

namespace tensorctl {

inline constexpr std::size_t kMaxValueBytes = 4096;

// Digits with an optional sign, of any length.
bool is_integer_text(std::string_view text);

// "true" or "false" in any letter case.
std::optional<bool> parse_truth(std::string_view text);

// The nearest float64. A magnitude that is too large gives infinity and sets `overflowed`.
struct Real {
  double value = 0;
  bool overflowed = false;
};
std::optional<Real> parse_real(std::string_view text);

// `nearest`, the float64 nearest to `text`, moved a little towards the text if it lies just
// between two values of the narrower `dtype`. Rounding the result equals rounding the text.
Exact without_false_tie(const DTypeRow& dtype, std::string_view text, double nearest);

// Whether a number's digits are not all zeros.
bool has_nonzero_digit(std::string_view text);

// "1.5-2j", "(1.5-2j)", "2j" or "1.5"; or with MATLAB's and R's i for j. Both parts are real
// numbers.
struct ComplexText {
  std::string_view real = "0";
  std::string_view imaginary = "0";
};
std::optional<ComplexText> split_complex(std::string_view text);

// Whether some dtype takes the text.
bool is_value(std::string_view text);

}  // namespace tensorctl
