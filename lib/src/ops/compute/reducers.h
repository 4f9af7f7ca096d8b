// What reductions do to spans of values. A state stands for some rows of one column.
#pragma once

#include <memory>

#include "kernels/arithmetic.h"

namespace tensorctl {

class Reducer {
 public:
  Reducer(int64_t state_size, int64_t result_size)
      : state_bytes(state_size), result_bytes(result_size) {}
  virtual ~Reducer() = default;

  // Makes a state for each of the `columns`, from `rows` rows that are numbered from `first`.
  virtual void reduce(const uint8_t* values, int64_t rows, int64_t columns, int64_t first,
                      uint8_t* states) const = 0;
  // `later` are the states of the rows that come next.
  virtual void merge(uint8_t* states, const uint8_t* later, int64_t columns) const = 0;
  virtual void finish(const uint8_t* states, int64_t columns, uint8_t* results) const = 0;

  const int64_t state_bytes;
  const int64_t result_bytes;
};

// Floats give float64, and integers int64. Here and below, `lane` is not that of bools.
std::shared_ptr<const Reducer> sum_reducer(Lane lane);

// The largest or the smallest value, or its first index. A NaN beats every number.
std::shared_ptr<const Reducer> extreme_reducer(Lane lane, bool largest, bool gives_index);

// The `k` largest values or their indices, largest first. It takes one column only.
std::shared_ptr<const Reducer> top_reducer(Lane lane, int64_t k, bool gives_index);

}  // namespace tensorctl
