#include "pipeline/derived.h"

#include <algorithm>
#include <atomic>

#include "core/checked.h"
#include "pipeline/ranges.h"
#include "pipeline/spool.h"
#include "pipeline/stage.h"

namespace tensorctl {
namespace {

class DerivedPayload final : public Payload {
 public:
  DerivedPayload(std::vector<PayloadPtr> sources, PayloadPtr result)
      : Payload(result->size()), sources_(std::move(sources)), result_(std::move(result)) {}

  AccessPattern access_pattern() const override {
    return {.once = std::ranges::any_of(
                sources_, [](const PayloadPtr& source) { return source->access_pattern().once; })};
  }

  std::unique_ptr<Reader> open(const Context& context) const override {
    return result_->open(context);
  }

  void describe(std::vector<std::string>& steps) const override {
    for (const PayloadPtr& source : sources_)
      &source == sources_.data() ? source->describe(steps) : describe_alongside(*source, steps);
    result_->describe(steps);
  }

 private:
  std::vector<PayloadPtr> sources_;
  PayloadPtr result_;
};

struct Generator {
  int64_t unit = 1;
  std::string description;
  Generate generate;
  std::vector<Mapping> mappings;
};

class GeneratedReader final : public Reader {
 public:
  GeneratedReader(const Generator& generator, int64_t first)
      : mappings_(generator.mappings),
        reader_(generating_reader([&generator, first](int64_t at, MutableBytes out, Workspace& w) {
          generator.generate(first + at, out, w);
        })) {}

  Fetch request(Range range, Workspace& workspace) override {
    return reader_->request(range, workspace);
  }

  void finish() override {
    for (const Mapping& mapping : mappings_) {
      if (mapping.check_unchanged) mapping.check_unchanged();
    }
  }

 private:
  std::span<const Mapping> mappings_;
  std::unique_ptr<Reader> reader_;
};

class GeneratedPayload final : public Payload {
 public:
  GeneratedPayload(std::shared_ptr<const Generator> generator, Range range)
      : Payload(range.size), generator_(std::move(generator)), first_(range.offset) {}

  AccessPattern access_pattern() const override {
    return {.unit = generator_->unit,
            .block = round_down_to_nonzero(kBlockBytes, generator_->unit)};
  }

  std::unique_ptr<Reader> open(const Context&) const override {
    return std::make_unique<GeneratedReader>(*generator_, first_);
  }

  PayloadPtr part(Range range) const override {
    if (range.offset % generator_->unit != 0 || range.size % generator_->unit != 0) return nullptr;
    return std::make_shared<GeneratedPayload>(generator_, Range{first_ + range.offset, range.size});
  }

  void describe(std::vector<std::string>& steps) const override {
    steps.push_back(generator_->description);
  }

 private:
  std::shared_ptr<const Generator> generator_;
  int64_t first_;
};

Commit ignore_block(const Block&, Workspace&) { return {}; }

}  // namespace

PayloadPtr derived(std::vector<PayloadPtr> sources, int64_t size, std::string description,
                   std::function<PayloadPtr(const Context&)> derive) {
  if (size == 0) return memory_payload("");
  return std::make_shared<DerivedPayload>(
      std::move(sources), deferred(size, std::move(description), std::move(derive)));
}

PayloadPtr generated(int64_t size, int64_t unit, std::string description, Generate generate,
                     std::vector<Mapping> mappings) {
  return std::make_shared<GeneratedPayload>(
      std::make_shared<const Generator>(
          Generator{unit, std::move(description), std::move(generate), std::move(mappings)}),
      Range{0, size});
}

PayloadPtr repeatable(const Context& context, const PayloadPtr& payload) {
  return payload->access_pattern().once ? spooled(context, payload) : payload;
}

PayloadPtr at_rest(const Context& context, const PayloadPtr& payload) {
  return payload->can_map() ? payload : spooled(context, payload);
}

void verify(const Context& context, const PayloadPtr& payload) {
  if (payload->size() >= kSmallestMapped && payload->map(context, Verify::kChecksum)) return;
  scan(context, {.payload = payload, .accepts_tiles = true, .process = ignore_block});
}

bool same_bytes(const Context& context, const PayloadPtr& a, const PayloadPtr& b) {
  if (a == b || a->size() != b->size()) return a == b;
  std::atomic<bool> differs = false;
  const auto compare = [&](std::span<const Bytes> in, MutableBytes, int64_t) {
    if (!std::ranges::equal(in[0], in[1])) differs = true;
  };
  scan(context,
       {.payload =
            staged({{a}, {b}}, {.size = a->size(), .in_place = true, .start = stateless(compare)}),
        .satisfied = [&] { return differs.load(); },
        .process = ignore_block});
  return !differs;
}

}  // namespace tensorctl
