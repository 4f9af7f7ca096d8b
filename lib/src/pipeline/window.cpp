#include <algorithm>

#include "core/checked.h"
#include "pipeline/executor.h"
#include "pipeline/ranges.h"
#include "pipeline/spool.h"

namespace tensorctl {
namespace {

// Offsets here are the source's. A unit of the source that a cut falls within is fetched in the
// claim step, and kept for the next range.
class WindowReader final : public Reader {
 public:
  WindowReader(const Payload& source, Range window, const Context& context)
      : source_(source.open(context)),
        source_size_(source.size()),
        pattern_(source.access_pattern()),
        window_(window),
        context_(context) {}

  Fetch request(Range range, Workspace& workspace) override {
    if (source_size_ == 0) return source_->request({}, workspace);
    range.offset += window_.offset;
    skip_to(range.offset - range.offset % pattern_.unit, workspace);
    const int64_t whole_units_end =
        range.end() == source_size_ ? range.end() : range.end() - range.end() % pattern_.unit;
    Fetch fetch = range.size > 0 && range.offset == position_ && range.end() == whole_units_end
                      ? next(range.end(), workspace)
                      : across_units(range, whole_units_end, workspace);
    if (range.end() == window_.end()) skip_to(source_size_, workspace);
    return fetch;
  }

  void finish() override { source_->finish(); }

 private:
  Fetch next(int64_t end, Workspace& workspace) {
    const int64_t begin = std::exchange(position_, end);
    return source_->request({begin, end - begin}, workspace);
  }

  void skip_to(int64_t target, Workspace& workspace) {
    if (target - position_ > pattern_.block) {
      run_tasks(context_, ceil_div(target - position_, pattern_.block),
                [&](Workspace& scratch) -> Work {
                  if (position_ == target) return {};
                  return [fetch = next(std::min(target, position_ + pattern_.block), scratch)] {
                    fetch();
                    return Commit();
                  };
                });
    } else if (target > position_) {
      next(target, workspace)();
    }
  }

  Fetch across_units(Range range, int64_t whole_units_end, Workspace& workspace) {
    const MutableBytes out = workspace.take(range.size);
    const auto copy_from_kept_unit = [&] {
      const int64_t start = position_ - std::ssize(kept_unit_);
      const int64_t begin = std::max(start, range.offset);
      const int64_t end = std::min(position_, range.end());
      if (end > begin)
        std::memcpy(&out[begin - range.offset], &kept_unit_[begin - start], end - begin);
    };
    if (range.offset > position_) keep_next_unit(workspace);
    copy_from_kept_unit();
    const int64_t middle_at = position_ - range.offset;
    Fetch middle = whole_units_end > position_ ? next(whole_units_end, workspace) : nullptr;
    if (range.end() > position_) {
      keep_next_unit(workspace);
      copy_from_kept_unit();
    }
    return [out, middle_at, middle = std::move(middle)] {
      if (middle) std::ranges::copy(middle(), &out[middle_at]);
      return out;
    };
  }

  void keep_next_unit(Workspace& workspace) {
    const Bytes unit = next(std::min(source_size_, position_ + pattern_.unit), workspace)();
    kept_unit_.assign(unit.begin(), unit.end());
  }

  std::unique_ptr<Reader> source_;
  int64_t source_size_;
  AccessPattern pattern_;
  Range window_;
  const Context& context_;
  int64_t position_ = 0;            // all before this has been requested
  std::vector<uint8_t> kept_unit_;  // if a range starts before position_, this ends there
};

class WindowPayload final : public Payload {
 public:
  WindowPayload(PayloadPtr source, Range range)
      : Payload(range.size), source_(std::move(source)), range_(range) {}

  AccessPattern access_pattern() const override {
    const AccessPattern source = source_->access_pattern();
    return {.block = source.block, .once = source.once, .grain = source.grain};
  }

  std::unique_ptr<Reader> open(const Context& context) const override {
    return std::make_unique<WindowReader>(*source_, range_, context);
  }

  PayloadPtr part(Range range) const override {
    return source_->part({range_.offset + range.offset, range.size});
  }

  bool can_map() const override { return source_->can_map(); }
  std::optional<Mapping> map(const Context& context, Verify verify) const override {
    std::optional<Mapping> mapping = source_->map(context, verify);
    if (mapping) mapping->bytes = mapping->bytes.subspan(range_.offset, range_.size);
    return mapping;
  }

  void describe(std::vector<std::string>& steps) const override {
    source_->describe(steps);
    if (size() == source_->size()) return;
    steps.push_back(fmt::format("keep {} bytes from offset {}", size(), range_.offset));
  }

 private:
  PayloadPtr source_;
  Range range_;
};

}  // namespace

PayloadPtr window(PayloadPtr source, Range range) {
  return std::make_shared<WindowPayload>(quick_in_order(std::move(source)), range);
}

PayloadPtr subrange(const PayloadPtr& source, Range range) {
  if (range.size == 0) return memory_payload("");
  if (PayloadPtr part = source->part(range)) return part;
  return range.size == source->size() ? source : window(source, range);
}

}  // namespace tensorctl
