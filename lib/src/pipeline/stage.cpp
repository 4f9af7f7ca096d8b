#include "pipeline/stage.h"

#include <algorithm>
#include <numeric>

#include "core/checked.h"
#include "pipeline/ranges.h"
#include "pipeline/spool.h"

namespace tensorctl {
namespace {

// A stage that widens its input shrinks the source's blocks rather than grow past this.
constexpr int64_t kWidestBlock = 4 * kBlockBytes;
// Four blocks are in flight on two threads, and a wider dtype multiplies another input's length.
constexpr int64_t kLongestBorrowedBlock = 16 << 20;
// A tile cannot shrink, so one that grew more than this would break the memory limit.
constexpr int64_t kMostTileGrowth = 4;

struct StagePlan {
  std::vector<StageInput> inputs;
  Stage stage;
  int64_t first = 0;  // where this part starts in the whole result

  // The bytes of an input that give `out`, which is whole units.
  Range range_of(const StageInput& input, Range out) const {
    const int64_t begin = out.offset / stage.out_unit * input.unit;
    const int64_t end =
        out.end() == stage.size ? input.payload->size() : out.end() / stage.out_unit * input.unit;
    return {begin, end - begin};
  }

  bool keeps_tiles(const AccessPattern& of_first_input) const {
    return inputs.size() == 1 && of_first_input.run_unit % inputs[0].unit == 0 &&
           stage.out_unit <= kMostTileGrowth * inputs[0].unit;
  }
};

class StageReader final : public Reader {
 public:
  StageReader(const StagePlan& plan, const Context& context)
      : plan_(plan), context_(context), pass_(plan.stage.start()) {
    for_each_input([&](size_t i) { readers_.push_back(plan.inputs[i].payload->open(context)); });
  }

  Fetch request(Range range, Workspace& workspace) override {
    return request_into(range, {}, workspace);
  }

  Fetch request_into(Range range, const CallerMemory& target, Workspace& workspace) override {
    const MutableBytes place = target.bytes.empty() ? MutableBytes() : target.at(range);
    if (target.may_map && range.offset == 0) map_only_input();
    if (mapped_) {
      return [this, range, place, from = plan_.range_of(plan_.inputs[0], range)] {
        const Bytes in = mapped_->bytes.subspan(from.offset, from.size);
        pass_.apply({&in, 1}, place, plan_.first + range.offset);
        return place;
      };
    }
    std::vector<Fetch> fetches;
    for_each_input([&](size_t i) {
      const Range from = plan_.range_of(plan_.inputs[i], range);
      fetches.push_back(i == 0 && plan_.stage.in_place
                            ? readers_[i]->request_into(from, target, workspace)
                            : readers_[i]->request(from, workspace));
    });
    return [this, range, place, &workspace, fetches = std::move(fetches)] {
      std::vector<Bytes> in;
      MutableBytes out = place;
      for_each_input([&](size_t i) {
        const MutableBytes bytes = fetches[i]();
        if (i == 0 && plan_.stage.in_place) out = bytes;
        in.push_back(bytes);
      });
      if (out.empty()) out = workspace.take(range.size);
      if (!out.empty()) pass_.apply(in, out, plan_.first + range.offset);
      return out;
    };
  }

  Block read_tile(int64_t index, Workspace& workspace) override {
    const Block in = readers_[0]->read_tile(index, workspace);
    const Stage& stage = plan_.stage;
    const auto scaled = [&](int64_t bytes) {
      return bytes / plan_.inputs[0].unit * stage.out_unit;
    };
    Block out{stage.in_place ? in.bytes : workspace.take(scaled(std::ssize(in.bytes))), in.starts};
    for (size_t i = 0; i < in.starts.size(); ++i) {
      out.starts[i] = scaled(in.starts[i]);
      const Bytes run = in.run(i);
      pass_.apply({&run, 1}, out.run(i), plan_.first + out.starts[i]);
    }
    return out;
  }

  void finish() override {
    if (!mapped_) for_each_input([&](size_t i) { readers_[i]->finish(); });
    if (mapped_ && mapped_->check_unchanged) mapped_->check_unchanged();
    if (pass_.finish) pass_.finish();
  }

 private:
  // A cast then goes from the file's pages straight to the caller's.
  void map_only_input() {
    const StageInput& input = plan_.inputs[0];
    if (plan_.inputs.size() == 1 && !input.owner && !plan_.stage.in_place &&
        input.payload->size() > kBlockBytes)
      mapped_ = input.payload->map(context_, Verify::kChecksum);
  }

  template <typename Step>
  void for_each_input(const Step& step) const {
    for (size_t i = 0; i < plan_.inputs.size(); ++i) {
      const std::optional<Tensor>& owner = plan_.inputs[i].owner;
      owner ? with_error_context(*owner, [&] { step(i); }) : step(i);
    }
  }

  const StagePlan& plan_;
  const Context& context_;
  StagePass pass_;
  std::optional<Mapping> mapped_;  // the one input, in place of its reader
  std::vector<std::unique_ptr<Reader>> readers_;
};

class StagePayload final : public Payload {
 public:
  explicit StagePayload(StagePlan plan) : Payload(plan.stage.size), plan_(std::move(plan)) {
    if (plan_.keeps_tiles(plan_.inputs[0].payload->access_pattern())) return;
    for (StageInput& input : plan_.inputs) input.payload = quick_in_order(input.payload);
  }

  AccessPattern access_pattern() const override {
    const StageInput& lead = plan_.inputs[0];
    const int64_t out_unit = plan_.stage.out_unit;
    AccessPattern pattern = lead.payload->access_pattern();
    int64_t cut_units = std::lcm(pattern.unit, lead.unit) / lead.unit;
    int64_t block_units = pattern.block / lead.unit;
    for (const StageInput& input : std::span(plan_.inputs).subspan(1)) {
      const AccessPattern other = input.payload->access_pattern();
      cut_units = std::lcm(cut_units, std::lcm(other.unit, input.unit) / input.unit);
      pattern.once = pattern.once || other.once;
      if (input.is_minor) continue;
      // Whichever wants the longer blocks has a reason, such as a band of a transpose.
      block_units = std::max(block_units,
                             std::min(other.block / input.unit, kLongestBorrowedBlock / lead.unit));
    }
    pattern.unit = cut_units * out_unit;
    pattern.block = round_down_to_nonzero(
        std::min({block_units * out_unit, std::max(pattern.block, kWidestBlock),
                  plan_.stage.longest_block}),
        pattern.unit);
    pattern.grain = ceil_div(pattern.grain, lead.unit) * out_unit;
    if (plan_.keeps_tiles(pattern)) {
      pattern.run_unit = pattern.run_unit / lead.unit * out_unit;
    } else {
      pattern.tiles = 0;
    }
    return pattern;
  }

  std::unique_ptr<Reader> open(const Context& context) const override {
    return std::make_unique<StageReader>(plan_, context);
  }

  PayloadPtr part(Range range) const override {
    const int64_t out_unit = plan_.stage.out_unit;
    const int64_t begin = range.offset - range.offset % out_unit;
    const Range units{begin, std::min(size(), round_up(range.end(), out_unit)) - begin};
    StagePlan plan = plan_;
    for (StageInput& input : plan.inputs) {
      input.payload = input.payload->part(plan_.range_of(input, units));
      if (!input.payload) return nullptr;
    }
    plan.first += units.offset;
    plan.stage.size = units.size;
    PayloadPtr part = std::make_shared<StagePayload>(std::move(plan));
    return units.size == range.size ? part : window(part, {range.offset - begin, range.size});
  }

  void describe(std::vector<std::string>& steps) const override {
    plan_.inputs[0].payload->describe(steps);
    for (const StageInput& input : std::span(plan_.inputs).subspan(1))
      describe_alongside(*input.payload, steps);
    steps.push_back(plan_.stage.description);
  }

 private:
  StagePlan plan_;
};

}  // namespace

PayloadPtr staged(std::vector<StageInput> inputs, Stage stage) {
  return std::make_shared<StagePayload>(StagePlan{std::move(inputs), std::move(stage)});
}

void describe_alongside(const Payload& input, std::vector<std::string>& steps) {
  const size_t before = steps.size();
  input.describe(steps);
  for (std::string& step : std::span(steps).subspan(before)) step.insert(0, "alongside: ");
}

PayloadPtr in_place_stage(PayloadPtr source, std::string description, int64_t unit,
                          std::function<void(MutableBytes bytes, int64_t offset)> apply) {
  const int64_t size = source->size();
  return staged(
      {{std::move(source), unit}},
      {.description = std::move(description),
       .size = size,
       .out_unit = unit,
       .in_place = true,
       .start = stateless([apply = std::move(apply)](std::span<const Bytes>, MutableBytes out,
                                                     int64_t at) { apply(out, at); })});
}

}  // namespace tensorctl
