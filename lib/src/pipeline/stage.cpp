#include "pipeline/stage.h"

#include <algorithm>
#include <numeric>

#include "core/checked.h"
#include "pipeline/spool.h"

namespace tensorctl {
namespace {

// A stage that widens its input shrinks the source's blocks rather than grow past this.
constexpr int64_t kWidestBlock = 4 * kBlockBytes;
// A tile cannot shrink, so one that grew more than this would break the memory limit.
constexpr int64_t kMostTileGrowth = 4;

class StageReader final : public Reader {
 public:
  StageReader(const Payload& source, const Stage& stage, const Context& context)
      : stage_(stage),
        source_size_(source.size()),
        source_(source.open(context)),
        pass_(stage.start(context)) {}

  Fetch request(Range range, Workspace& workspace) override {
    const auto source_offset = [&](int64_t offset) {
      return offset == stage_.size ? source_size_ : offset / stage_.out_unit * stage_.in_unit;
    };
    const int64_t begin = range.offset == 0 ? 0 : source_offset(range.offset);
    Fetch fetch = source_->request({begin, source_offset(range.end()) - begin}, workspace);
    return [this, range, &workspace, fetch = std::move(fetch)] {
      const MutableBytes in = fetch();
      const MutableBytes out = stage_.in_place ? in : workspace.take(range.size);
      if (!out.empty()) pass_.apply(in, out, range.offset);
      return out;
    };
  }

  Block read_tile(int64_t index, Workspace& workspace) override {
    const Block in = source_->read_tile(index, workspace);
    const auto scaled = [&](int64_t bytes) { return bytes / stage_.in_unit * stage_.out_unit; };
    Block out{stage_.in_place ? in.bytes : workspace.take(scaled(std::ssize(in.bytes))), in.starts};
    for (size_t i = 0; i < in.starts.size(); ++i) {
      out.starts[i] = scaled(in.starts[i]);
      pass_.apply(in.run(i), out.run(i), out.starts[i]);
    }
    return out;
  }

  void finish() override {
    source_->finish();
    if (pass_.finish) pass_.finish();
  }

 private:
  const Stage& stage_;
  int64_t source_size_;
  std::unique_ptr<Reader> source_;
  StagePass pass_;
};

bool keeps_tiles(const AccessPattern& source, const Stage& stage) {
  return source.run_unit % stage.in_unit == 0 && stage.out_unit <= kMostTileGrowth * stage.in_unit;
}

class StagePayload final : public Payload {
 public:
  StagePayload(PayloadPtr source, Stage stage)
      : Payload(stage.size), source_(std::move(source)), stage_(std::move(stage)) {}

  AccessPattern access_pattern() const override {
    const AccessPattern source = source_->access_pattern();
    AccessPattern pattern = source;
    pattern.unit = std::lcm(source.unit, stage_.in_unit) / stage_.in_unit * stage_.out_unit;
    const int64_t scaled = source.block / stage_.in_unit * stage_.out_unit;
    pattern.block =
        round_down_to_nonzero(std::min(scaled, std::max(source.block, kWidestBlock)), pattern.unit);
    if (keeps_tiles(source, stage_)) {
      pattern.run_unit = source.run_unit / stage_.in_unit * stage_.out_unit;
    } else {
      pattern.tiles = 0;
    }
    return pattern;
  }

  std::unique_ptr<Reader> open(const Context& context) const override {
    return std::make_unique<StageReader>(*source_, stage_, context);
  }

  void describe(std::vector<std::string>& steps) const override {
    source_->describe(steps);
    steps.push_back(stage_.description);
  }

 private:
  PayloadPtr source_;
  Stage stage_;
};

class SuffixReader final : public Reader {
 public:
  SuffixReader(std::unique_ptr<Reader> source, int64_t prefix)
      : source_(std::move(source)), prefix_(prefix) {}

  Fetch request(Range range, Workspace& workspace) override {
    const int64_t begin = range.offset == 0 ? 0 : prefix_ + range.offset;
    Fetch fetch = source_->request({begin, prefix_ + range.end() - begin}, workspace);
    return [fetch = std::move(fetch), range] { return fetch().last(range.size); };
  }

  void finish() override { source_->finish(); }

 private:
  std::unique_ptr<Reader> source_;
  int64_t prefix_;
};

class SuffixPayload final : public Payload {
 public:
  SuffixPayload(PayloadPtr source, int64_t prefix)
      : Payload(source->size() - prefix), source_(std::move(source)) {}

  AccessPattern access_pattern() const override { return source_->access_pattern(); }

  std::unique_ptr<Reader> open(const Context& context) const override {
    return std::make_unique<SuffixReader>(source_->open(context), source_->size() - size());
  }

  std::optional<Mapping> map(const Context& context, Verify verify) const override {
    std::optional<Mapping> mapping = source_->map(context, verify);
    if (mapping) mapping->bytes = mapping->bytes.last(size());
    return mapping;
  }

  void describe(std::vector<std::string>& steps) const override { source_->describe(steps); }

 private:
  PayloadPtr source_;
};

}  // namespace

PayloadPtr in_place_stage(PayloadPtr source, std::string description, int64_t unit,
                          std::function<void(Bytes in, MutableBytes out, int64_t offset)> apply) {
  const int64_t size = source->size();
  return staged(std::move(source), {.description = std::move(description),
                                    .size = size,
                                    .in_unit = unit,
                                    .out_unit = unit,
                                    .in_place = true,
                                    .start = stateless(std::move(apply))});
}

PayloadPtr without_prefix(PayloadPtr source, int64_t prefix) {
  return std::make_shared<SuffixPayload>(std::move(source), prefix);
}

PayloadPtr staged(PayloadPtr source, Stage stage) {
  if (!keeps_tiles(source->access_pattern(), stage)) source = quick_in_order(source);
  return std::make_shared<StagePayload>(std::move(source), std::move(stage));
}

}  // namespace tensorctl
