// Copying and filling boxes of elements. These kernels know only an element's width.
#pragma once

#include <functional>

#include "kernels/loops.h"

namespace tensorctl {

// Copies an element of `width` bytes for every combination of steps, in whatever order is
// fastest. No two steps may write the same bytes.
void copy_strided(const uint8_t* from, uint8_t* to, Loops loops, int64_t width);

// As copy_strided, from elements of 2 or 4 `bits` to a byte each. `first` and Loop::from count
// elements. `scratch` is asked for at most about twice the bytes that are copied.
void copy_unpacking(int64_t bits, const uint8_t* from, int64_t first, uint8_t* to, Loops loops,
                    const std::function<uint8_t*(int64_t size)>& scratch);

// The plain loop nest that copy_strided must equal.
void copy_strided_reference(const uint8_t* from, uint8_t* to, const Loops& loops, int64_t width);

// Writes `element` for every combination of steps. Loop::from is ignored.
void fill_strided(Bytes element, uint8_t* to, Loops loops);

}  // namespace tensorctl
