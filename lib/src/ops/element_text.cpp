#include "ops/element_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/scalar.h"
#include "core/strings.h"

namespace tensorctl {
namespace {

template <typename T>
void append_shortest(std::string& text, T value) {
  std::array<char, 32> digits{};
  const char* end = std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr;
  text.append(digits.data(), end - digits.data());
}

template <typename T>
void append_float(std::string& text, T value) {
  if (!std::isnan(value)) return append_shortest(text, value);
  text += "nan";
}

void append_integer(std::string& text, const DTypeRow& dtype, uint64_t code) {
  code &= dtype.mask();
  if (code <= dtype.highest()) return append_shortest(text, code);
  append_shortest(text, static_cast<int64_t>(code | ~dtype.mask()));
}

bool looks_like_integer(std::string_view text) {
  return std::all_of(text.begin(), text.end(), [](char c) { return is_digit(c) || c == '-'; });
}

}  // namespace

ElementText::ElementText(const DType& dtype, int64_t count)
    : part_(part_of(dtype)), is_complex_(dtype.kind() == DTypeKind::kComplex) {
  const DTypeRow& row = part_.row();
  // format_real searches for the digits of a narrow float, which is slow.
  if (row.kind != DTypeKind::kFloat || row.bits > 16 || (count >> row.bits) == 0) return;
  for (uint64_t code = 0; code <= row.mask(); ++code) table_.push_back(format_real(row, code));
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

void ElementText::append_part(std::string& text, const uint8_t* part) const {
  const DTypeRow& row = part_.row();
  uint64_t code = 0;
  std::memcpy(&code, part, row.width());
  if (row.kind == DTypeKind::kBool) {
    text += code != 0 ? '1' : '0';
  } else if (row.kind == DTypeKind::kInteger) {
    append_integer(text, row, code);
  } else if (row.bits == 64) {
    append_float(text, load<double>(part));
  } else if (row.bits == 32) {
    append_float(text, load<float>(part));
  } else if (table_.empty()) {
    text += format_real(row, code);
  } else {
    text += table_[code & row.mask()];
  }
}

}  // namespace tensorctl
