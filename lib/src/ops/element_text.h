// Elements as text, fast enough for whole tensors.
#pragma once

#include <string>
#include <vector>

#include "core/bytes.h"
#include "tensorctl/dtype.h"

namespace tensorctl {

// Writes what format_element does, except that a real float never looks like an integer: 1.0.
// One object serves any number of threads.
class ElementText {
 public:
  // `dtype` must have values. `count`, about how many elements will be written, decides whether a
  // table of every code pays.
  ElementText(const DType& dtype, int64_t count);

  // `element` has DTypeRow::width() bytes.
  void append(std::string& text, const uint8_t* element) const;

 private:
  void append_part(std::string& text, const uint8_t* part) const;

  DType part_;
  bool is_complex_;
  std::vector<std::string> table_;  // by code; may be empty
};

}  // namespace tensorctl
