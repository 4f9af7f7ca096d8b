// Elements as the shortest text that reads back as the same value, and numbers from text.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/scalar.h"

namespace tensorctl {

// For floats narrower than float32: the fewest digits that tell the value from the others of its
// dtype (0.09), or those that a reader with a wider type needs (0.09375).
enum class Digits { kFewest, kExact };

// For a dtype that is not complex. A float may look like an integer: 448.
std::string format_real(const DTypeRow& dtype, uint64_t code, Digits digits = Digits::kFewest);

// Fast enough for whole tensors. One object serves any number of threads.
class ElementText {
 public:
  // `dtype` must have values. `count`, about how many elements will be written, decides whether a
  // table of every code pays.
  explicit ElementText(const DType& dtype, int64_t count = 1, Digits digits = Digits::kExact);

  // `element` has DTypeRow::width() bytes. A real float never looks like an integer (1.0), and a
  // complex value is 1.5-2j.
  void append(std::string& text, const uint8_t* element) const;
  std::string text(const uint8_t* element) const;

  // A bool is true or false. JSON has no NaN, infinity or complex numbers, so those are strings.
  void append_json(std::string& text, const uint8_t* element) const;

 private:
  void append_part(std::string& text, const uint8_t* part) const;

  DType part_;
  bool is_complex_;
  Digits digits_;
  std::vector<std::string> table_;  // by code; may be empty
};

// As ElementText::append_json gives them.
std::string float_json(float value);
std::string float_json(double value);

// An integer exactly, and anything else ("1e-3", "nan", "-inf") as the nearest float64.
std::optional<Exact> parse_number(std::string_view text);

}  // namespace tensorctl
