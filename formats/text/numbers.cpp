#include "text/numbers.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/strings.h"

namespace tensorctl {
namespace {

// Without the sign, the point, the exponent and zeros at either end.
std::string significant_digits(std::string_view text) {
  std::string digits;
  for (const char c : text.substr(0, text.find_first_of("eE"))) {
    if (is_digit(c) && (c != '0' || !digits.empty())) digits += c;
  }
  digits.erase(digits.find_last_not_of('0') + 1);
  return digits;
}

// For a number beyond the range of float64, whose decimal exponent is therefore far from 0.
bool is_tiny(std::string_view text) {
  const size_t mark = std::min(text.find_first_of("eE"), text.size());
  const auto point = static_cast<double>(std::min(text.find('.'), mark));
  const auto first_digit = static_cast<double>(text.find_first_of("123456789"));
  double exponent = 0;
  if (mark < text.size() && !reads_as(text.substr(mark + 1), exponent)) {
    return text[mark + 1] == '-';
  }
  return point - first_digit + exponent < 0;
}

}  // namespace

bool is_integer_text(std::string_view text) {
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  return !text.empty() && std::all_of(text.begin(), text.end(), is_digit);
}

std::optional<bool> parse_truth(std::string_view text) {
  if (text.size() != 4 && text.size() != 5) return {};
  const std::string word = lower_case(text);
  if (word != "true" && word != "false") return {};
  return word == "true";
}

std::optional<Real> parse_real(std::string_view text) {
  if (text.size() > 1 && text[0] == '+' && text[1] != '-') text.remove_prefix(1);
  const char* end = text.data() + text.size();
  double value = 0;
  const auto result = std::from_chars(text.data(), end, value);
  if (result.ec == std::errc::invalid_argument || result.ptr != end) return {};
  if (result.ec == std::errc()) return Real{value};
  const bool tiny = is_tiny(text);
  return Real{std::copysign(tiny ? 0.0 : HUGE_VAL, text[0] == '-' ? -1.0 : 1.0), !tiny};
}

Exact without_false_tie(const DTypeRow& dtype, std::string_view text, double nearest) {
  // A tie has one bit more than the dtype, so the rest of a float64 is zeros.
  const std::uint64_t rest = ~std::uint64_t{0} >> (13 + dtype.format.mantissa_bits);
  if (!std::isnormal(nearest) || (std::bit_cast<std::uint64_t>(nearest) & rest) != 0) {
    return nearest;
  }
  const Exact inner = nearest * (1 - 0x1p-60L);
  const Exact outer = nearest * (1 + 0x1p-60L);
  CastCounts ignored;
  if (encode_real(dtype, inner, Overflow::kAllow, ignored) ==
      encode_real(dtype, outer, Overflow::kAllow, ignored)) {
    return nearest;
  }
  constexpr int kDigitsOfAnyTie = 150;
  std::array<char, kDigitsOfAnyTie + 16> buffer{};
  std::to_chars(buffer.data(), buffer.data() + buffer.size() - 1, nearest,
                std::chars_format::scientific, kDigitsOfAnyTie);
  const std::string tie = significant_digits(buffer.data());
  const std::string written = significant_digits(text);
  if (written == tie) return nearest;
  const bool just_below_power_of_ten = tie == "1" && written[0] == '9';
  return written < tie || just_below_power_of_ten ? inner : outer;
}

bool has_nonzero_digit(std::string_view text) {
  return text.find_first_of("123456789") < text.find_first_of("eE");
}

std::optional<ComplexText> split_complex(std::string_view text) {
  if (text.starts_with('(') && text.ends_with(')')) text = trim(text.substr(1, text.size() - 2));
  if (parse_real(text)) return ComplexText{.real = text};
  if (!text.ends_with('j') && !text.ends_with('i')) return {};
  text.remove_suffix(1);
  if (parse_real(text)) return ComplexText{.imaginary = text};
  for (size_t sign = 1; sign < text.size(); ++sign) {
    if (text[sign] != '+' && text[sign] != '-') continue;
    if (text[sign - 1] == 'e' || text[sign - 1] == 'E') continue;
    // A format such as "%g+%gj" gives "1+-2j".
    const size_t start = text.substr(sign).starts_with("+-") ? sign + 1 : sign;
    const ComplexText parts{text.substr(0, sign), text.substr(start)};
    if (parse_real(parts.real) && parse_real(parts.imaginary)) return parts;
    break;
  }
  return {};
}

bool is_value(std::string_view text) { return split_complex(text) || parse_truth(text); }

}  // namespace tensorctl
