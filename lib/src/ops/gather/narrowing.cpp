#include "ops/gather/narrowing.h"

#include <algorithm>
#include <cstdlib>

#include "core/checked.h"
#include "ops/values/elements.h"
#include "pipeline/ranges.h"
#include "pipeline/stage.h"

namespace tensorctl {
namespace {

constexpr int64_t kMostPieces = 1 << 14;
constexpr int64_t kLongestPeriodInStage = 4 * kBlockBytes;

// The first `kept` of every `period` bytes. The source ends with such a run. Null if it can neither
// jump over the gaps nor hold one in a block.
PayloadPtr periodic_runs(const PayloadPtr& source, int64_t period, int64_t kept) {
  const int64_t count = ceil_div(source->size(), period);
  if (count <= kMostPieces && period - kept >= source->access_pattern().grain) {
    std::vector<PayloadPtr> pieces;
    while (std::ssize(pieces) < count) {
      PayloadPtr piece = source->part({std::ssize(pieces) * period, kept});
      if (!piece) break;
      pieces.push_back(std::move(piece));
    }
    if (std::ssize(pieces) == count) return piecewise(std::move(pieces));
  }
  if (period > kLongestPeriodInStage) return nullptr;
  const auto keep = [=](std::span<const Bytes> in, MutableBytes out, int64_t) {
    copy_strided(in[0].data(), out.data(), {{std::ssize(out) / kept, period, kept}, {kept, 1, 1}},
                 1);
  };
  return staged({{source, period}},
                {.description = fmt::format("keep {} of every {} bytes", kept, period),
                 .size = count * kept,
                 .out_unit = kept,
                 .start = stateless(keep)});
}

// A blocked tag may have more axes than the tensor, and those come first.
int64_t extent_of(size_t axis, const Addressing& addressing, const Shape& extents) {
  return extents[extents.size() - addressing.axes.size() + axis];
}

}  // namespace

bool GatherSource::can_map() const {
  return packed_source(*payload).value_or(PackedSource{payload}).payload->can_map();
}

void trim_ends(GatherSource& source, const Shape& extents) {
  int64_t lowest = source.addressing.base;
  int64_t highest = lowest;
  for (size_t i = 0; i < source.addressing.axes.size(); ++i) {
    // In every layout, an element's offset grows with its index on each axis.
    const int64_t first = source.addressing.axes[i].offset_of(0);
    const int64_t last =
        source.addressing.axes[i].offset_of(extent_of(i, source.addressing, extents) - 1);
    lowest += std::min(first, last);
    highest += std::max(first, last);
  }
  if (packed_source(*source.payload)) lowest -= lowest % 8;  // so that it starts with a whole byte
  source.payload =
      subrange(source.payload, {lowest * source.width, (highest - lowest + 1) * source.width});
  source.addressing.base -= lowest;
}

// The elements lie in runs of one period if that divides the stride of every coarser axis, and the
// finer axes stay within a run. The coarsest such period is taken.
void drop_gaps(GatherSource& source, const Shape& extents) {
  Addressing plain{.base = source.addressing.base};
  std::vector<size_t> moving;
  for (const AxisAddress& axis : source.addressing.axes) {
    const bool moves = extent_of(plain.axes.size(), source.addressing, extents) > 1;
    if (moves && !axis.blocks.empty()) return;
    if (moves) moving.push_back(plain.axes.size());
    plain.base += axis.offset_of(0);
    plain.axes.push_back({.stride = moves ? axis.stride * axis.step : 0});
  }
  const auto distance = [&](size_t axis) { return std::abs(plain.axes[axis].stride); };
  std::ranges::sort(moving, std::greater(), distance);
  int64_t run = source.payload->size() / source.width;
  for (size_t level = 0; level < moving.size(); ++level) {
    const int64_t period = distance(moving[level]);
    const std::span coarse = std::span(moving).first(level + 1);
    run -= period * (extent_of(moving[level], plain, extents) - 1);
    if (run > period / 2 ||
        !std::ranges::all_of(coarse, [&](size_t axis) { return distance(axis) % period == 0; })) {
      continue;
    }
    PayloadPtr runs = periodic_runs(source.payload, period * source.width, run * source.width);
    if (!runs) continue;
    plain.base = plain.base / period * run + plain.base % period;
    for (const size_t axis : coarse)
      plain.axes[axis].stride = plain.axes[axis].stride / period * run;
    source.payload = std::move(runs);
    source.addressing = std::move(plain);
    return;
  }
}

}  // namespace tensorctl
