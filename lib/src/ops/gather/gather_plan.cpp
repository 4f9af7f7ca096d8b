// A block should use every byte of the source that it brings into the cache. So the planner finds
// the loops that step through the source finely, and makes each block long enough along them:
//
//   - If that much of the result is a contiguous band that fits the budget, blocks are bands.
//   - If not (a tall, thin matrix; one larger than RAM), blocks are tiles, long on both sides,
//     which are written by offset.
#include "ops/gather/gather_plan.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "core/checked.h"
#include "core/shape.h"
#include "os/machine.h"

namespace tensorctl {
namespace {

constexpr int64_t kRunFromMemory = 256;  // bytes worth reading at one place
constexpr int64_t kRunFromDisk = 4096;
// Of a band or a tile. It exceeds a core's cache, but a tile's runs each cost a system call, and
// that weighs more.
constexpr int64_t kLargestBlock = 8 << 20;
// How often reading in order may fetch each cache line before a spool is cheaper.
constexpr int64_t kMostRereads = 4;

// The loops of the largest move, which stand for the whole gather.
Loops typical_loops(const GatherPlan& plan) {
  Loops typical;
  int64_t largest = 0;
  int tried = 0;
  for_each_move(plan.everything(), plan.geometry.extents, plan.source, [&](Move& move) {
    const int64_t volume = steps_in(move.loops);
    if (volume > largest) typical = move.loops;
    largest = std::max(largest, volume);
    return ++tried < 64;
  });
  std::sort(typical.begin(), typical.end(),
            [](const Loop& a, const Loop& b) { return std::abs(a.from) < std::abs(b.from); });
  return typical;
}

// The loops that together cover `run` neighbouring words of the source, cut to that length.
Loops loops_for_run(const Loops& typical, int64_t run) {
  Loops needed;
  int64_t covered = 1;
  for (const Loop& loop : typical) {
    if (loop.from == 0) continue;
    if (std::abs(loop.from) >= run || covered >= run) break;
    needed.push_back(
        {std::min(loop.count, ceil_div(run, std::abs(loop.from))), loop.from, loop.to});
    covered *= needed.back().count;
  }
  return needed;
}

// The words of the result that those loops span.
int64_t band_of(const Loops& needed) {
  int64_t band = 1;
  for (const Loop& loop : needed) band = std::max(band, loop.count * loop.to);
  return band;
}

Shape tile_for(const Shape& shape, const Loops& needed, int64_t budget) {
  const Shape strides = row_major_strides(shape);
  Shape tile(shape.size(), 1);
  for (const Loop& loop : needed) {
    size_t axis = 0;
    while (strides[axis] > loop.to) ++axis;
    tile[axis] = std::clamp(loop.count * (loop.to / strides[axis]), tile[axis], shape[axis]);
  }
  // The rest of the budget makes the runs that are written long.
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int64_t others = element_count(tile) / tile[axis];
    tile[axis] = std::clamp(budget / others, tile[axis], shape[axis]);
    if (tile[axis] == shape[axis]) continue;
    if (tile[axis] > kCacheLine)
      tile[axis] = round_down_to_nonzero(tile[axis], 8);  // whole bytes, if packed
    break;
  }
  return tile;
}

// The words at whose multiples every run of the tiles starts and ends.
int64_t run_unit_of(const Shape& shape, const Shape& tile) {
  size_t axis = shape.size() - 1;
  while (axis > 0 && tile[axis] == shape[axis]) --axis;
  return std::gcd(shape[axis], tile[axis]) * row_major_strides(shape)[axis];
}

void choose_blocks(GatherPlan& plan, bool from_disk) {
  const Loops typical = typical_loops(plan);
  const int64_t largest_band = kLargestBlock / plan.word;
  const Loops needed =
      loops_for_run(typical, (from_disk ? kRunFromDisk : kRunFromMemory) / plan.word);
  if (const int64_t band = band_of(needed); band <= largest_band) {
    plan.pattern.block = round_down_to_nonzero(kBlockBytes, band * plan.word);
    return;
  }
  const Shape shape = plan.geometry.physical_shape();
  plan.tile = tile_for(shape, needed, largest_band);
  plan.pattern.run_unit = run_unit_of(shape, plan.tile) * plan.word;
  plan.pattern.tiles = 1;
  for (size_t i = 0; i < shape.size(); ++i) plan.pattern.tiles *= ceil_div(shape[i], plan.tile[i]);

  // A reader that cannot take tiles gets the largest bands, unless they waste too much.
  plan.pattern.block = kLargestBlock;
  int64_t rereads = 1;
  for (const Loop& loop : from_disk ? needed : loops_for_run(typical, kCacheLine / plan.word)) {
    rereads *= ceil_div(loop.count, std::max<int64_t>(1, largest_band / loop.to));
  }
  plan.pattern.slow_in_order = rereads > kMostRereads;
}

}  // namespace

Box GatherPlan::everything() const {
  return box_at(geometry, Shape(geometry.axes.size(), 0), geometry.physical_shape());
}

std::string GatherPlan::describe() const {
  std::string text;
  for (const Loop& loop : simplified(typical_loops(*this))) {
    text += fmt::format("{}{} (stride {})", text.empty() ? "" : " x ", loop.count, loop.from);
  }
  return fmt::format("gather {}-byte words, {}, in {}", word, text.empty() ? "just one" : text,
                     pattern.tiles > 0
                         ? fmt::format("{} tiles of {}", pattern.tiles, to_string(tile))
                         : fmt::format("blocks of {} bytes", pattern.block));
}

GatherPlan plan_gather(Geometry result, Addressing source, int64_t width, int64_t source_bytes) {
  source.axes.insert(source.axes.begin(), result.extents.size() - source.axes.size(), {});
  // A block that its axis simply continues would only cut the moves up.
  for (AxisAddress& axis : source.axes) {
    while (!axis.blocks.empty() &&
           axis.blocks.back().size * axis.blocks.back().stride == axis.stride) {
      axis.stride = axis.blocks.back().stride;
      axis.blocks.pop_back();
    }
  }
  const int64_t word = split_into_words(result, width);
  if (const int64_t words = width / word; words > 1) {
    source.base *= words;
    for (AxisAddress& axis : source.axes) {
      axis.stride *= words;
      for (AxisAddress::Digit& block : axis.blocks) block.stride *= words;
    }
    source.axes.push_back({.stride = 1});
  }
  GatherPlan plan{std::move(result), std::move(source), word, {.unit = word}};
  if (element_count(plan.geometry.physical_shape()) > kBlockBytes / word) {
    choose_blocks(plan, source_bytes > physical_memory() / 2);
  }
  return plan;
}

}  // namespace tensorctl
