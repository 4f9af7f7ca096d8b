#include <algorithm>
#include <atomic>

#include "core/checked.h"
#include "pipeline/executor.h"
#include "pipeline/ranges.h"

namespace tensorctl {
namespace {

class PiecewiseReader final : public Reader {
 public:
  PiecewiseReader(std::span<const PayloadPtr> pieces, const Context& context)
      : pieces_(pieces), context_(context) {}

  // Each piece may take much more memory than it gives, so a range over several is a run of its
  // own, which bounds how many are open at once.
  Fetch request(Range range, Workspace& workspace) override {
    if (range.size <= left_in_piece()) return next(range.size, workspace);
    const MutableBytes out = workspace.take(range.size);
    MutableBytes rest = out;
    run_tasks(context_, ceil_div(range.size, pieces_[0]->size()), [&](Workspace& scratch) -> Work {
      if (rest.empty()) return {};
      const MutableBytes into = rest.first(std::min(std::ssize(rest), left_in_piece()));
      rest = rest.subspan(into.size());
      return [into, fetch = next(std::ssize(into), scratch)] {
        std::ranges::copy(fetch(), into.begin());
        return Commit();
      };
    });
    return [out] { return out; };
  }

 private:
  // It lives until its last fetch, which also finishes it.
  struct OpenPiece {
    std::unique_ptr<Reader> reader;
    std::atomic<int64_t> unfetched;
  };

  int64_t left_in_piece() const { return pieces_[0]->size() - within_; }

  Fetch next(int64_t size, Workspace& workspace) {
    if (within_ == 0) {
      open_ = std::make_shared<OpenPiece>();
      open_->reader = pieces_[0]->open(context_);
      open_->unfetched = pieces_[0]->size();
    }
    Fetch fetch = open_->reader->request({within_, size}, workspace);
    within_ += size;
    if (left_in_piece() == 0) {
      pieces_ = pieces_.subspan(1);
      within_ = 0;
    }
    return [open = open_, size, fetch = std::move(fetch)] {
      const MutableBytes bytes = fetch();
      if (open->unfetched.fetch_sub(size) == size) open->reader->finish();
      return bytes;
    };
  }

  std::span<const PayloadPtr> pieces_;  // from the current one on
  const Context& context_;
  int64_t within_ = 0;
  std::shared_ptr<OpenPiece> open_;
};

// It has at least one piece, and none is empty.
class PiecewisePayload final : public Payload {
 public:
  PiecewisePayload(std::vector<PayloadPtr> pieces, std::vector<int64_t> ends)
      : Payload(ends.back()),
        pieces_(std::move(pieces)),
        ends_(std::move(ends)),
        once_(std::any_of(pieces_.begin(), pieces_.end(),
                          [](const PayloadPtr& piece) { return piece->access_pattern().once; })) {}

  AccessPattern access_pattern() const override {
    const AccessPattern first = pieces_[0]->access_pattern();
    return {.block = first.block, .once = once_, .grain = first.grain};
  }

  std::unique_ptr<Reader> open(const Context& context) const override {
    return std::make_unique<PiecewiseReader>(pieces_, context);
  }

  PayloadPtr part(Range range) const override {
    std::vector<PayloadPtr> parts;
    size_t i = std::upper_bound(ends_.begin(), ends_.end(), range.offset) - ends_.begin();
    for (int64_t at = range.offset; at < range.end(); at = ends_[i++]) {
      const int64_t start = ends_[i] - pieces_[i]->size();
      parts.push_back(pieces_[i]->part({at - start, std::min(ends_[i], range.end()) - at}));
      if (!parts.back()) return nullptr;
    }
    return piecewise(std::move(parts));
  }

  void describe(std::vector<std::string>& steps) const override {
    pieces_[0]->describe(steps);
    steps.push_back(fmt::format("join that first piece and {} more, {} bytes in all",
                                pieces_.size() - 1, size()));
  }

 private:
  std::vector<PayloadPtr> pieces_;
  std::vector<int64_t> ends_;
  bool once_;
};

}  // namespace

PayloadPtr piecewise(std::vector<PayloadPtr> pieces) {
  std::erase_if(pieces, [](const PayloadPtr& piece) { return piece->size() == 0; });
  if (pieces.size() < 2) return pieces.empty() ? memory_payload("") : pieces[0];
  std::vector<int64_t> ends;
  for (PayloadPtr& piece : pieces) {
    ends.push_back(checked_add(ends.empty() ? 0 : ends.back(), piece->size()));
    // The cuts of the whole fall anywhere in a piece.
    const AccessPattern pattern = piece->access_pattern();
    if (pattern.unit > 1 || pattern.slow_in_order) piece = window(piece, {0, piece->size()});
  }
  return std::make_shared<PiecewisePayload>(std::move(pieces), std::move(ends));
}

}  // namespace tensorctl
