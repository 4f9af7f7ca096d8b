#include "pipeline/preview.h"

#include <algorithm>
#include <numeric>

#include "pipeline/spool.h"

namespace tensorctl {
namespace {

struct Begun {
  PayloadPtr source;
  std::unique_ptr<Reader> reader;
  std::string head;  // what `reader` has given so far
};

std::string read_head(Reader& reader, const Payload& payload, int64_t size) {
  Workspace workspace;
  const Range range{0, std::min(payload.size(), std::lcm(size, payload.access_pattern().unit))};
  return std::string(text_of(reader.request(range, workspace)()));
}

class ResumingReader final : public Reader {
 public:
  explicit ResumingReader(Begun& begun) : begun_(begun) {}

  Fetch request(Range range, Workspace& workspace) override {
    const int64_t known = std::min(range.size, std::ssize(begun_.head) - range.offset);
    if (known <= 0) return begun_.reader->request(range, workspace);
    Fetch rest;
    if (range.size > known) {
      rest = begun_.reader->request({range.offset + known, range.size - known}, workspace);
    }
    return [this, range, known, &workspace, rest = std::move(rest)] {
      const MutableBytes out = workspace.take(range.size);
      std::memcpy(out.data(), &begun_.head[range.offset], known);
      if (rest) std::memcpy(out.data() + known, rest().data(), range.size - known);
      return out;
    };
  }

  void finish() override { begun_.reader->finish(); }

 private:
  Begun& begun_;
};

class ResumedPayload final : public Payload {
 public:
  explicit ResumedPayload(std::unique_ptr<Begun> begun)
      : Payload(begun->source->size()), begun_(std::move(begun)) {}

  AccessPattern access_pattern() const override {
    const AccessPattern source = begun_->source->access_pattern();
    return {.unit = source.unit, .block = source.block, .once = true};
  }

  std::unique_ptr<Reader> open(const Context&) const override {
    return std::make_unique<ResumingReader>(*begun_);
  }

  void describe(std::vector<std::string>& steps) const override { begun_->source->describe(steps); }

 private:
  std::unique_ptr<Begun> begun_;
};

}  // namespace

std::string preview(const Context& context, const Payload& payload, int64_t size) {
  return read_head(*payload.open(context), payload, size);
}

std::string preview_once(const Context& context, PayloadPtr& payload, int64_t size) {
  auto begun = std::make_unique<Begun>(Begun{quick_in_order(payload)});
  begun->reader = begun->source->open(context);
  std::string head = begun->head = read_head(*begun->reader, *begun->source, size);
  payload = std::make_shared<ResumedPayload>(std::move(begun));
  return head;
}

}  // namespace tensorctl
