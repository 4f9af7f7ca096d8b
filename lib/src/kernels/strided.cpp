// Reduces a loop nest to one of two kernels, transposing tiles or copying runs, and runs the
// remaining loops around it.
#include "kernels/strided.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "kernels/runs.h"
#include "kernels/transpose.h"

namespace tensorctl {
namespace {

bool copy_by_transposing(Loops loops, const uint8_t* from, uint8_t* to, int64_t width) {
  const auto dense_in_source =
      std::find_if(loops.begin(), loops.end(), [&](const Loop& l) { return l.from == width; });
  if (dense_in_source == loops.end() || loops.back().to != width) return false;
  const Loop columns = take_loop(loops, dense_in_source);
  const Loop rows = take_loop(loops, loops.end() - 1);
  sort_by_source(loops);
  Transpose shape{width, rows.count, columns.count, rows.from, columns.to};
  const bool shares_lines = !loops.empty() && std::abs(loops.back().from) < kCacheLine &&
                            std::abs(rows.from) >= kCacheLine;
  const int64_t band = kCacheLine / std::min(width, int64_t{4});
  if (!shares_lines || rows.count < 2 * band) return try_transpose(shape, from, to, loops);

  // The next loop reads the same cache lines again, so it must come round before they are lost.
  const int64_t bands = rows.count / band - 1;
  Transpose rest = shape;
  rest.rows -= bands * band;
  if (!try_transpose(rest, from + bands * band * rows.from, to + bands * band * width, loops)) {
    return false;
  }
  loops.push_back({bands, band * rows.from, band * width});
  sort_by_source(loops);
  shape.rows = band;
  return try_transpose(shape, from, to, loops);
}

// Where the innermost axes are short, no tile fits either of them. But the source's axes together
// are often one long run. So the destination's innermost axis is first transposed with that whole
// run into the scratch, and then moves as one wider element.
bool copy_by_widening(Loops loops, const uint8_t* from, uint8_t* to, int64_t width,
                      uint8_t* scratch) {
  const Loop rows = take_loop(loops, loops.end() - 1);
  const int64_t wider = rows.count * width;
  sort_by_source(loops);
  Transpose shape{width, rows.count, 1, rows.from, wider};
  Loops around;
  int64_t stride = wider;
  for (size_t i = loops.size(); i-- > 0;) {
    Loop& loop = loops[i];
    if (around.empty() && loop.from == shape.columns * width) {
      shape.columns *= loop.count;
    } else {
      around.insert(around.begin(), {loop.count, loop.from, stride});
    }
    loop.from = stride;
    stride *= loop.count;
  }
  if (!try_transpose(shape, from, scratch, around)) return false;
  copy_strided(scratch, to, std::move(loops), wider);
  return true;
}

// Halves the loop that reaches farthest on both sides, until the nest fits the scratch.
void copy_in_pieces(Loops loops, const uint8_t* from, uint8_t* to, int64_t width,
                    MutableBytes scratch) {
  if (steps_in(loops) * width <= std::ssize(scratch)) {
    if (!copy_by_widening(loops, from, to, width, scratch.data()))
      copy_runs(std::move(loops), from, to, width);
    return;
  }
  Loop& longest = *std::ranges::max_element(loops, {}, [](const Loop& loop) {
    return loop.count == 1 ? -1 : std::min(std::abs(loop.from), loop.to) * loop.count;
  });
  const Loop whole = longest;
  const int64_t half = longest.count = whole.count / 2;
  copy_in_pieces(loops, from, to, width, scratch);
  longest.count = whole.count - half;
  copy_in_pieces(std::move(loops), from + half * whole.from, to + half * whole.to, width, scratch);
}

bool gains_by_widening(const Loops& loops, int64_t width) {
  return width <= 2 && loops.size() > 1 && loops.back().to == width && steps_in(loops) >= 4096 &&
         std::ranges::any_of(loops, [&](const Loop& loop) { return loop.from == width; });
}

}  // namespace

void copy_strided(const uint8_t* from, uint8_t* to, Loops loops, int64_t width) {
  loops = simplified(std::move(loops));
  // Elements that are neighbours on both sides move as one wider element.
  if (!loops.empty() && loops.back().from == width && loops.back().to == width) {
    width *= take_loop(loops, loops.end() - 1).count;
  }
  if (copy_by_transposing(loops, from, to, width)) return;
  if (!gains_by_widening(loops, width)) return copy_runs(std::move(loops), from, to, width);
  using Scratch = std::array<uint8_t, 120 << 10>;  // for the second-level cache, from the heap
  const auto scratch = std::make_unique_for_overwrite<Scratch>();
  copy_in_pieces(std::move(loops), from, to, width, *scratch);
}

void copy_strided_reference(const uint8_t* from, uint8_t* to, const Loops& loops, int64_t width) {
  for_each_step(loops, from, to,
                [&](const uint8_t* in, uint8_t* out) { std::memcpy(out, in, width); });
}

void fill_strided(Bytes element, uint8_t* to, Loops loops) {
  for (Loop& loop : loops) loop.from = 0;
  loops = simplified(std::move(loops));
  const bool dense = !loops.empty() && loops.back().to == std::ssize(element);
  const size_t repeats = dense ? take_loop(loops, loops.end() - 1).count : 1;
  // The first run is built by doubling, and is then the pattern for the others.
  std::vector<uint8_t> run(element.begin(), element.end());
  run.resize(element.size() * repeats);
  for (size_t done = element.size(); done < run.size(); done *= 2) {
    std::memcpy(run.data() + done, run.data(), std::min(done, run.size() - done));
  }
  copy_runs(loops, run.data(), to, std::ssize(run));
}

}  // namespace tensorctl
