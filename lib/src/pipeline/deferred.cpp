#include "pipeline/ranges.h"

namespace tensorctl {
namespace {

class DeferredPayload final : public Payload {
 public:
  DeferredPayload(int64_t size, std::string description,
                  std::function<PayloadPtr(const Context&)> find)
      : Payload(size), description_(std::move(description)), find_(std::move(find)) {}

  // The window lets it be cut anywhere, as access_pattern() has promised.
  std::unique_ptr<Reader> open(const Context& context) const override {
    return owning_reader(window(find_(context), {0, size()}), context);
  }

  PayloadPtr part(Range range) const override {
    if (range.size == size()) return deferred(size(), description_, find_);
    return deferred(
        range.size, description_ + ", in part",
        [find = find_, range](const Context& context) { return subrange(find(context), range); });
  }

  void describe(std::vector<std::string>& steps) const override { steps.push_back(description_); }

 private:
  std::string description_;
  std::function<PayloadPtr(const Context&)> find_;
};

}  // namespace

PayloadPtr deferred(int64_t size, std::string description,
                    std::function<PayloadPtr(const Context&)> find) {
  return std::make_shared<DeferredPayload>(size, std::move(description), std::move(find));
}

}  // namespace tensorctl
