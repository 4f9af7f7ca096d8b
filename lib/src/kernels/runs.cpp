#include "kernels/runs.h"

#include <algorithm>
#include <cstdlib>

namespace tensorctl {
namespace {

constexpr int64_t kLargestPattern = 1024;  // steps; the table stays in the first-level cache

struct Step {
  int64_t from;
  int64_t to;
};

std::vector<Step> steps_of(const Loops& loops) {
  std::vector<Step> steps = {{0, 0}};
  steps.reserve(steps_in(loops));
  for (size_t level = loops.size(); level-- > 0;) {
    const Loop loop = loops[level];
    const size_t inner = steps.size();
    for (size_t i = inner; i < inner * loop.count; ++i) {
      steps.push_back({steps[i - inner].from + loop.from, steps[i - inner].to + loop.to});
    }
  }
  return steps;
}

// Takes out of `loops` a small box that is as long as a cache line on both sides, if it can. Where
// a loop is cut into pieces, `on_rest` gets the whole nest over the steps that are left over.
template <typename OnRest>
Loops take_pattern(Loops& loops, int64_t run, const OnRest& on_rest) {
  const auto finest_of = [](const Loop& loop) { return std::min(std::abs(loop.from), loop.to); };
  const int64_t largest = std::min(kLargestPattern, steps_in(loops) / 8);
  Loops pattern;
  while (2 * steps_in(pattern) <= largest) {
    const auto loop = std::min_element(loops.begin(), loops.end(),
                                       [&](Loop a, Loop b) { return finest_of(a) < finest_of(b); });
    const int64_t room = largest / steps_in(pattern);
    // Half a line first, which leaves room for the other side.
    const int64_t wanted = std::max<int64_t>(8, kCacheLine / 2 / std::max(run, finest_of(*loop)));
    if (loop->count <= std::min(room, 2 * wanted)) {
      pattern.push_back(take_loop(loops, loop));
      continue;
    }
    const Loop piece{std::min(room, wanted), loop->from, loop->to};
    if (const int64_t rest = loop->count % piece.count; rest > 0) {
      Loops nest = loops;
      nest[loop - loops.begin()].count = rest;
      nest.insert(nest.end(), pattern.begin(), pattern.end());
      on_rest(std::move(nest),
              Step{(loop->count - rest) * loop->from, (loop->count - rest) * loop->to});
    }
    *loop = {loop->count / piece.count, loop->from * piece.count, loop->to * piece.count};
    pattern.push_back(piece);
  }
  return pattern;
}

// Short loops cost more than short runs do, so the innermost are unrolled into a table of offsets.
template <typename Copy>
void copy_by_pattern(Loops loops, const uint8_t* from, uint8_t* to, int64_t run, const Copy& copy) {
  if (loops.size() < 2 || steps_in(loops) < 256) return for_each_step(loops, from, to, copy);
  Loops pattern = take_pattern(loops, run, [&](Loops rest, Step at) {
    copy_by_pattern(simplified(std::move(rest)), from + at.from, to + at.to, run, copy);
  });
  sort_by_source(pattern);
  sort_by_source(loops);
  const std::vector<Step> table = steps_of(pattern);
  // Stores that miss the cache wait for each other, so a step asks for the lines of the next.
  const int64_t ahead = run >= 8 && !loops.empty() ? loops.back().to : 0;
  for_each_step(loops, from, to, [&](const uint8_t* in, uint8_t* out) {
    const Copy local = copy;  // or a store of bytes might change it
    if (ahead >= kCacheLine) {
      for (const Step step : table) {
        __builtin_prefetch(out + ahead + step.to, 1, 3);
        local(in + step.from, out + step.to);
      }
      return;
    }
#pragma GCC unroll 8
    for (const Step step : table) local(in + step.from, out + step.to);
  });
}

// Runs of kMove to 2 * kMove bytes take two overlapping moves, far less than a call to memcpy.
template <int64_t kMove>
void copy_short_runs(const Loops& loops, const uint8_t* from, uint8_t* to, int64_t run) {
  if (run == kMove) {
    copy_by_pattern(loops, from, to, run,
                    [](const uint8_t* in, uint8_t* out) { std::memcpy(out, in, kMove); });
    return;
  }
  copy_by_pattern(loops, from, to, run, [last = run - kMove](const uint8_t* in, uint8_t* out) {
    std::memcpy(out, in, kMove);
    std::memcpy(out + last, in + last, kMove);
  });
}

}  // namespace

void copy_runs(Loops loops, const uint8_t* from, uint8_t* to, int64_t run) {
  sort_by_source(loops);
  if (run < 2) return copy_short_runs<1>(loops, from, to, run);
  if (run < 4) return copy_short_runs<2>(loops, from, to, run);
  if (run < 8) return copy_short_runs<4>(loops, from, to, run);
  if (run < 16) return copy_short_runs<8>(loops, from, to, run);
  if (run < 32) return copy_short_runs<16>(loops, from, to, run);
  if (run <= 64) return copy_short_runs<32>(loops, from, to, run);
  for_each_step(loops, from, to,
                [run](const uint8_t* in, uint8_t* out) { std::memcpy(out, in, run); });
}

}  // namespace tensorctl
