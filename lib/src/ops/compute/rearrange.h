// Operations that only move a term's elements.
#pragma once

#include "ops/compute/term.h"

namespace tensorctl {

Term sliced(const Term& term, const Slice& slice);
Term permuted(const Term& term, const std::vector<int>& order);
Term transposed(const Term& term);

// One extent may be -1.
Term reshaped(const Term& term, const Shape& shape);

// Without `axes`, on all.
Term flipped(const Term& term, const std::optional<Shape>& axes);

// `widths` has two numbers for each axis: before and after. `value` is a constant.
Term padded(const Term& term, const Shape& widths, const Term& value);

// NumPy's term[...], where the entry `position` of `slice` stands for the integers `indices`.
Term taken(const Term& term, Slice slice, size_t position, const Term& indices);

}  // namespace tensorctl
