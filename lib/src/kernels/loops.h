// Loop nests over a source and a destination.
#pragma once

#include <span>
#include <vector>

#include "core/bytes.h"

namespace tensorctl {

// One level of a loop nest. Strides are in bytes; `from` may be zero or negative.
struct Loop {
  int64_t count = 1;
  int64_t from = 0;
  int64_t to = 0;
};
using Loops = std::vector<Loop>;

int64_t steps_in(const Loops& loops);

// Drops loops of one step, merges those that continue each other on both sides, and orders the
// rest with the destination's fastest last.
Loops simplified(Loops loops);

// Puts the source's fastest last. The destination is a buffer in cache and the source is main
// memory, so the source's order wins.
void sort_by_source(Loops& loops);

Loop take_loop(Loops& loops, Loops::iterator at);

// Calls `body` with both addresses for every combination of steps, the last loop fastest.
template <typename Body>
void for_each_step(std::span<const Loop> loops, const uint8_t* from, uint8_t* to,
                   const Body& body) {
  if (loops.empty()) return body(from, to);
  const Loop loop = loops.front();
  if (loops.size() == 1) {
    for (int64_t i = 0; i < loop.count; ++i) body(from + i * loop.from, to + i * loop.to);
    return;
  }
  for (int64_t i = 0; i < loop.count; ++i) {
    for_each_step(loops.subspan(1), from + i * loop.from, to + i * loop.to, body);
  }
}

}  // namespace tensorctl
