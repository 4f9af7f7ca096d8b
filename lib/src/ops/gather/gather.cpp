#include "ops/gather/gather.h"

#include <algorithm>
#include <limits>

#include "core/checked.h"
#include "core/shape.h"
#include "pipeline/spool.h"

#include "ops/gather/gather_plan.h"
#include "ops/gather/narrowing.h"
#include "ops/gather/padding.h"
#include "ops/values/elements.h"

namespace tensorctl {
namespace {

class GatherReader final : public Reader {
 public:
  GatherReader(const GatherPlan& plan, int64_t first, Mapping source, int64_t packed_bits)
      : plan_(plan), first_(first), source_(std::move(source)), packed_bits_(packed_bits) {}

  Fetch request(Range range, Workspace& workspace) override {
    return request_into(range, {}, workspace);
  }

  Fetch request_into(Range range, const CallerMemory& target, Workspace& workspace) override {
    return [this, range, target, &workspace] {
      const MutableBytes out = target.room_for(range, workspace);
      const Range words{(first_ + range.offset) / plan_.word, range.size / plan_.word};
      for (const Box& box : boxes_of(plan_.geometry, words)) copy(box, out, workspace);
      return out;
    };
  }

  Block read_tile(int64_t index, Workspace& workspace) override {
    const auto [first, counts] = tile_at(index);
    Block block{workspace.take(element_count(counts) * plan_.word),
                run_starts(plan_.geometry.physical_shape(), first, counts)};
    copy(box_at(plan_.geometry, first, counts), block.bytes, workspace);
    return block;
  }

  bool put_tile(int64_t index, const CallerMemory& target, Workspace& workspace) override {
    const auto [first, counts] = tile_at(index);
    const Shape shape = plan_.geometry.physical_shape();
    Box box = plan_.everything();
    for (size_t axis = shape.size(), side = box.sides.size(); axis-- > 0;) {
      if (shape[axis] > 1) box = box.part(--side, first[axis], counts[axis]);
    }
    copy(box, target.bytes, workspace);
    return true;
  }

  void finish() override {
    if (source_.check_unchanged) source_.check_unchanged();
  }

 private:
  // Its first index and its extents.
  std::pair<Shape, Shape> tile_at(int64_t index) const {
    const Shape shape = plan_.geometry.physical_shape();
    Shape first(shape.size());
    Shape counts(shape.size());
    for (size_t i = shape.size(); i-- > 0;) {
      const int64_t tiles = ceil_div(shape[i], plan_.tile[i]);
      first[i] = index % tiles * plan_.tile[i];
      counts[i] = std::min(plan_.tile[i], shape[i] - first[i]);
      index /= tiles;
    }
    return {first, counts};
  }

  void copy(const Box& box, MutableBytes out, Workspace& workspace) const {
    const int64_t word = plan_.word;
    MutableBytes room;
    const auto scratch = [&](int64_t size) {
      if (size > std::ssize(room)) room = workspace.take(size);
      return room.data();
    };
    for_each_move(box, plan_.geometry.extents, plan_.source, [&](Move& move) {
      if (packed_bits_ > 0) {
        copy_unpacking(packed_bits_, source_.bytes.data(), move.from, out.data() + move.to,
                       std::move(move.loops), scratch);
        return true;
      }
      for (Loop& loop : move.loops) loop = {loop.count, loop.from * word, loop.to * word};
      copy_strided(source_.bytes.data() + move.from * word, out.data() + move.to * word,
                   std::move(move.loops), word);
      return true;
    });
  }

  // A run spans the tile's whole inner axes and the first partial one.
  std::vector<int64_t> run_starts(const Shape& shape, const Shape& first,
                                  const Shape& counts) const {
    size_t partial = shape.size() - 1;
    while (partial > 0 && counts[partial] == shape[partial]) --partial;
    const Shape strides = row_major_strides(shape);
    std::vector<int64_t> starts = {first[partial] * strides[partial] * plan_.word};
    for (size_t axis = partial; axis-- > 0;) {
      std::vector<int64_t> outer;
      for (int64_t i = first[axis]; i < first[axis] + counts[axis]; ++i) {
        for (const int64_t start : starts) outer.push_back(start + i * strides[axis] * plan_.word);
      }
      starts = std::move(outer);
    }
    return starts;
  }

  const GatherPlan& plan_;
  int64_t first_;
  Mapping source_;
  int64_t packed_bits_;  // 0 unless the source is packed
};

// The words of the source, from the first to the last, that these words of the result come from.
Range reach_of(const GatherPlan& plan, Range words) {
  int64_t lowest = std::numeric_limits<int64_t>::max();
  int64_t highest = -1;
  for (const Box& box : boxes_of(plan.geometry, words)) {
    for_each_move(box, plan.geometry.extents, plan.source, [&](const Move& move) {
      int64_t low = move.from;
      int64_t high = move.from;
      for (const Loop& loop : move.loops)
        (loop.from < 0 ? low : high) += loop.from * (loop.count - 1);
      lowest = std::min(lowest, low);
      highest = std::max(highest, high);
      return true;
    });
  }
  return highest < 0 ? Range{0, 1} : Range{lowest, highest - lowest + 1};
}

// The bytes `range` of the plan's result. Leaves the padding unwritten.
class GatherPayload final : public Payload {
 public:
  GatherPayload(PayloadPtr source, GatherPlan plan, Range range)
      : Payload(range.size),
        source_(std::move(source)),
        plan_(std::move(plan)),
        first_(range.offset) {}

  AccessPattern access_pattern() const override {
    AccessPattern pattern = plan_.pattern;
    pattern.once = source_->access_pattern().once;
    return pattern;
  }

  std::unique_ptr<Reader> open(const Context& context) const override {
    const PackedSource from = stored();
    return std::make_unique<GatherReader>(
        plan_, first_, addressable(context, from.payload, Verify::kChecksum), from.bits);
  }

  PayloadPtr part(Range range) const override {
    const int64_t word = plan_.word;
    if (range.offset % word != 0 || range.size % word != 0) return nullptr;
    range.offset += first_;
    Range reach = reach_of(plan_, {range.offset / word, range.size / word});
    if (stored().bits > 0) reach = {reach.offset - reach.offset % 8, reach.size + reach.offset % 8};
    // Each part of a transpose would spool nearly all of such a source.
    if (!stored().payload->can_map() && reach.size * word > std::max(kBlockBytes, 4 * range.size)) {
      return nullptr;
    }
    PayloadPtr source = source_->part({reach.offset * word, reach.size * word});
    if (!source) return nullptr;
    GatherPlan plan = plan_;
    plan.source.base -= reach.offset;
    plan.pattern = {.unit = word, .block = plan.pattern.block};
    return std::make_shared<GatherPayload>(std::move(source), std::move(plan), range);
  }

  void describe(std::vector<std::string>& steps) const override {
    const PackedSource from = stored();
    describe_addressable(*from.payload, steps);
    if (from.bits > 0) steps.push_back(fmt::format("unpack {}-bit elements", from.bits));
    steps.push_back(plan_.describe());
  }

 private:
  PackedSource stored() const { return packed_source(*source_).value_or(PackedSource{source_}); }

  PayloadPtr source_;
  GatherPlan plan_;
  int64_t first_;
};

}  // namespace

bool is_identity(const Geometry& result, const Addressing& addressing, int64_t source_elements) {
  const Shape shape = result.physical_shape();
  if (element_count(shape) != source_elements) return false;
  if (source_elements == 0) return true;
  Addressing padded = addressing;
  padded.axes.insert(padded.axes.begin(), result.extents.size() - padded.axes.size(), {});
  bool same = true;
  for_each_move(box_at(result, Shape(shape.size(), 0), shape), result.extents, padded,
                [&](const Move& move) {
                  same = move.from == move.to &&
                         std::all_of(move.loops.begin(), move.loops.end(),
                                     [](const Loop& loop) { return loop.from == loop.to; });
                  return same;
                });
  return same;
}

PayloadPtr gather(PayloadPtr source, const Addressing& addressing, const Geometry& result,
                  int64_t width, Verify verify) {
  const int64_t size = checked_mul(element_count(result.physical_shape()), width);
  if (size == 0) return memory_payload("");
  GatherSource from{std::move(source), addressing, width};
  if (verify == Verify::kNothing) trim_ends(from, result.extents);
  if (is_identity(result, from.addressing, from.payload->size() / width)) {
    source = from.payload;
  } else {
    if (verify == Verify::kNothing && !from.can_map()) drop_gaps(from, result.extents);
    GatherPlan plan = plan_gather(result, from.addressing, width, from.payload->size());
    source = std::make_shared<GatherPayload>(from.payload, std::move(plan), Range{0, size});
  }
  if (!result.has_padding()) return source;
  Geometry words = result;
  const std::vector<uint8_t> zero(split_into_words(words, width));
  return fill_padding(std::move(source), std::move(words), zero);
}

}  // namespace tensorctl
