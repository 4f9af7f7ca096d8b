#include <cstdlib>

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
  auto loop = loops.rbegin();
  for (; loop != loops.rend(); ++loop) {
    const int64_t reach = (loop->count - 1) * std::abs(loop->from);
    used *= loop->count;
    if (stretch + reach > 2 * used) break;
    stretch += reach;
    if (loop->from < 0) lead += reach;
  }
  Loops stretches;
  for (int64_t stride = stretch; loop != loops.rend(); stride *= loop->count, ++loop) {
    stretches.insert(stretches.begin(), {loop->count, loop->from, stride});
    loop->from = stride;
  }
  uint8_t* elements =
      scratch(kMostInPackedByte + stretch * steps_in(stretches)) + kMostInPackedByte;
  unpack_stretches(bits, from, first - lead, stretch, stretches, elements);
  copy_strided(elements + lead, to, std::move(loops), 1);
}

}  // namespace tensorctl
