// Finding nonzero elements. "Marks" are a bit an element, the first in the lowest bit, with the
// last byte's spare bits zero.
#pragma once

#include <array>
#include <bit>

#include "core/bytes.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

// NaN is nonzero and -0 is zero. Packed dtypes take a byte an element.
void mark_nonzero(const DType& dtype, const uint8_t* in, int64_t count, uint8_t* marks);

// What mark_nonzero must equal: it decodes each value and compares it with 0.
void mark_nonzero_reference(const DType& dtype, const uint8_t* in, int64_t count, uint8_t* marks);

struct CodeRun {
  uint64_t first = 0;
  uint64_t count = 0;  // at most half of all codes
};

// The bit patterns in either run or, if `inverted`, in neither.
struct CodeSet {
  std::array<CodeRun, 2> runs;
  bool inverted = false;
};

// Marks the elements, of 1, 2, 4 or 8 bytes, that are in the set.
void mark_codes(int64_t width, const CodeSet& set, const uint8_t* in, int64_t count,
                uint8_t* marks);

int64_t count_marks(Bytes marks);

// A byte of 0 or 1 for each mark.
void expand_marks(const uint8_t* marks, int64_t count, uint8_t* out);

// Calls `visit` with the number of each marked element, in order.
template <typename Visit>
void for_each_mark(Bytes marks, const Visit& visit) {
  for (size_t at = 0; at < marks.size(); at += 8) {
    uint64_t word = 0;
    if (marks.size() - at >= 8) {
      word = load<uint64_t>(marks.data() + at);
    } else {
      std::memcpy(&word, marks.data() + at, marks.size() - at);
    }
    for (; word != 0; word &= word - 1) {
      visit(static_cast<int64_t>(at * 8) + std::countr_zero(word));
    }
  }
}

}  // namespace tensorctl
