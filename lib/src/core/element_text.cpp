#include "core/element_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/strings.h"

namespace tensorctl {
namespace {

template <typename T>
void append_shortest(std::string& text, T value) {
  std::array<char, 32> digits{};
  const char* end = std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr;
  text.append(digits.data(), end - digits.data());
}

std::string shortest(double value) {
  std::string text;
  append_shortest(text, value);
  return text;
}

// Tries ever more digits until the text rounds back to the same code.
std::string shortest_narrow(const DTypeRow& dtype, uint64_t code, double value) {
  for (int decimals = 0;; ++decimals) {
    std::array<char, 32> text{};
    const char* end = std::to_chars(text.data(), text.data() + text.size(), value,
                                    std::chars_format::scientific, decimals)
                          .ptr;
    double read_back = 0;
    std::from_chars(text.data(), end, read_back);
    CastCounts counts;
    if (encode_real(dtype, read_back, Overflow::kAllow, counts) != code || counts.overflowed > 0) {
      continue;
    }
    // Written out in full, 448 is no longer than 450.
    const std::string rounded = shortest(read_back);
    const std::string exact = shortest(value);
    return exact.size() <= rounded.size() ? exact : rounded;
  }
}

template <typename T>
void append_float(std::string& text, T value) {
  if (!std::isnan(value)) return append_shortest(text, value);
  text += "nan";
}

void append_real(std::string& text, const DTypeRow& dtype, uint64_t code, Digits digits) {
  if (dtype.kind == DTypeKind::kBool) return text.push_back(code != 0 ? '1' : '0');
  code &= dtype.mask();
  if (dtype.kind == DTypeKind::kInteger) {
    if (code <= dtype.highest()) return append_shortest(text, code);
    return append_shortest(text, static_cast<int64_t>(code | ~dtype.mask()));
  }
  if (dtype.bits == 64) return append_float(text, std::bit_cast<double>(code));
  if (dtype.bits == 32)
    return append_float(text, std::bit_cast<float>(static_cast<uint32_t>(code)));
  const auto value = static_cast<double>(decode_real(dtype, code));
  if (!std::isfinite(value) || digits == Digits::kExact) return append_float(text, value);
  text += shortest_narrow(dtype, code, value);
}

bool looks_like_integer(std::string_view text) {
  return std::all_of(text.begin(), text.end(), [](char c) { return is_digit(c) || c == '-'; });
}

template <typename Float>
std::string json_of(std::string_view dtype, Float value) {
  static const ElementText format(builtin_dtype(dtype));
  std::string text;
  format.append_json(text, reinterpret_cast<const uint8_t*>(&value));
  return text;
}

}  // namespace

std::string format_real(const DTypeRow& dtype, uint64_t code, Digits digits) {
  std::string text;
  append_real(text, dtype, code, digits);
  return text;
}

ElementText::ElementText(const DType& dtype, int64_t count, Digits digits)
    : part_(part_of(dtype)), is_complex_(dtype.kind() == DTypeKind::kComplex), digits_(digits) {
  const DTypeRow& row = part_.row();
  // The digits of a narrow float are searched for, which is slow.
  if (row.kind != DTypeKind::kFloat || row.bits > 16 || (count >> row.bits) == 0) return;
  for (uint64_t code = 0; code <= row.mask(); ++code)
    table_.push_back(format_real(row, code, digits));
}

void ElementText::append(std::string& text, const uint8_t* element) const {
  const size_t start = text.size();
  append_part(text, element);
  if (is_complex_) {
    const size_t imaginary = text.size();
    append_part(text, element + part_.row().width());
    if (text[imaginary] != '-') text.insert(imaginary, 1, '+');
    text += 'j';
  } else if (part_.row().kind == DTypeKind::kFloat &&
             looks_like_integer(std::string_view(text).substr(start))) {
    text += ".0";
  }
}

std::string ElementText::text(const uint8_t* element) const {
  std::string result;
  append(result, element);
  return result;
}

void ElementText::append_json(std::string& text, const uint8_t* element) const {
  if (part_.row().kind == DTypeKind::kBool) {
    text += *element != 0 ? "true" : "false";
    return;
  }
  const size_t start = text.size();
  append(text, element);
  if (!is_digit(text.back())) text.insert(start, 1, '"').push_back('"');
}

void ElementText::append_part(std::string& text, const uint8_t* part) const {
  const DTypeRow& row = part_.row();
  const uint64_t code = load_code(part, row.width());
  if (table_.empty()) return append_real(text, row, code, digits_);
  text += table_[code & row.mask()];
}

std::string float_json(float value) { return json_of("float32", value); }
std::string float_json(double value) { return json_of("float64", value); }

std::optional<Exact> parse_number(std::string_view text) {
  // Zero goes on to the float parser, which keeps the sign of "-0".
  if (int64_t value = 0; reads_as(text, value) && value != 0) return static_cast<Exact>(value);
  if (uint64_t value = 0; reads_as(text, value)) return static_cast<Exact>(value);
  if (double value = 0; reads_as(text, value)) return value;
  return {};
}

}  // namespace tensorctl
