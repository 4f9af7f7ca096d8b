#include "kernels/loops.h"

#include <algorithm>
#include <cstdlib>

namespace tensorctl {

int64_t steps_in(const Loops& loops) {
  int64_t steps = 1;
  for (const Loop& loop : loops) steps *= loop.count;
  return steps;
}

void sort_by_source(Loops& loops) {
  std::stable_sort(loops.begin(), loops.end(), [](const Loop& a, const Loop& b) {
    return std::abs(a.from) > std::abs(b.from);
  });
}

Loop take_loop(Loops& loops, Loops::iterator at) {
  const Loop loop = *at;
  loops.erase(at);
  return loop;
}

Loops simplified(Loops loops) {
  std::erase_if(loops, [](const Loop& loop) { return loop.count == 1; });
  std::sort(loops.begin(), loops.end(), [](const Loop& a, const Loop& b) { return a.to > b.to; });
  for (size_t i = loops.size(); i-- > 1;) {
    const Loop inner = loops[i];
    Loop& outer = loops[i - 1];
    if (outer.from == inner.from * inner.count && outer.to == inner.to * inner.count) {
      outer = {outer.count * inner.count, inner.from, inner.to};
      loops.erase(loops.begin() + static_cast<std::ptrdiff_t>(i));
    }
  }
  return loops;
}

}  // namespace tensorctl
