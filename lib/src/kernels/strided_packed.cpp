#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/checked.h"
#include "kernels/packing.h"
#include "kernels/strided.h"

namespace tensorctl {
namespace {

constexpr int64_t kMostInPackedByte = 4;

// A stretch that starts within a byte spills its byte's earlier elements onto the stretch before
// it, so they go from last to first.
void unpack_stretches(int64_t bits, const uint8_t* from, int64_t first, int64_t length,
                      std::span<const Loop> loops, uint8_t* to) {
  if (loops.empty()) {
    const int64_t spilt = first & (8 / bits - 1);
    const auto count = static_cast<size_t>(spilt + length);
    return unpack_bits(bits, {from + (first * bits >> 3), (count * bits + 7) / 8},
                       {to - spilt, count});
  }
  for (int64_t i = loops[0].count; i-- > 0;) {
    unpack_stretches(bits, from, first + i * loops[0].from, length, loops.subspan(1),
                     to + i * loops[0].to);
  }
}

// Short stretches that all start alike within their bytes are first copied side by side as they
// are, and then unpacked by one call.
bool is_worth_collecting(int64_t bits, int64_t stretch, std::span<const Loop> outer) {
  return stretch < 1024 && !outer.empty() &&
         std::ranges::all_of(outer, [&](const Loop& loop) { return loop.from * bits % 8 == 0; });
}

// For elements that each have a byte to themselves, `shift` bits up in it.
void keep_one_of_each_byte(int64_t bits, int64_t shift, MutableBytes bytes) {
  const auto down = static_cast<uint8_t>(shift & 7);
  const auto mask = static_cast<uint8_t>((1 << bits) - 1);
  for (uint8_t& byte : bytes) byte = (byte >> down) & mask;
}

}  // namespace

// The stretches of the source that are at least half used are unpacked side by side into the
// scratch, and copied from there.
void copy_unpacking(int64_t bits, const uint8_t* from, int64_t first, uint8_t* to, Loops loops,
                    const std::function<uint8_t*(int64_t size)>& scratch) {
  loops = simplified(std::move(loops));
  sort_by_source(loops);
  int64_t stretch = 1;
  int64_t used = 1;
  int64_t lead = 0;  // of the stretch, before its first step
  size_t outer = loops.size();
  for (; outer > 0; --outer) {
    const Loop& loop = loops[outer - 1];
    const int64_t reach = (loop.count - 1) * std::abs(loop.from);
    used *= loop.count;
    if (stretch + reach > 2 * used) break;
    stretch += reach;
    if (loop.from < 0) lead += reach;
  }
  first -= lead;
  const int64_t in_byte = 8 / bits;
  const int64_t spilt = first % in_byte;
  const int64_t bytes = ceil_div(spilt + stretch, in_byte);
  const Loops around(loops.begin(), loops.begin() + static_cast<std::ptrdiff_t>(outer));
  const bool is_alike = is_worth_collecting(bits, stretch, around);
  const bool collects = is_alike && bytes * (in_byte + 1) * steps_in(around) <= 2 * steps_in(loops);
  const bool picks = is_alike && !collects && stretch == 1;
  if (collects) {
    first -= spilt;
    lead += spilt;
    stretch = bytes * in_byte;
  }
  Loops stretches(outer);
  int64_t size = stretch;
  for (size_t i = outer; i-- > 0; size *= loops[i].count)
    stretches[i] = {loops[i].count, std::exchange(loops[i].from, size), size};
  uint8_t* elements =
      scratch(kMostInPackedByte + size + (collects ? size / in_byte : 0)) + kMostInPackedByte;
  if (picks) {
    for (Loop& loop : stretches) loop.from /= in_byte;
    copy_strided(from + first / in_byte, elements, std::move(stretches), 1);
    keep_one_of_each_byte(bits, spilt * bits, MutableBytes(elements, size));
  } else if (collects) {
    for (Loop& loop : stretches) loop = {loop.count, loop.from / in_byte, loop.to / in_byte};
    const MutableBytes packed(elements + size, size / in_byte);
    copy_strided(from + first / in_byte, packed.data(), std::move(stretches), bytes);
    unpack_bits(bits, packed, MutableBytes(elements, size));
  } else {
    unpack_stretches(bits, from, first, stretch, stretches, elements);
  }
  copy_strided(elements + lead, to, std::move(loops), 1);
}

}  // namespace tensorctl
