// A result's size must be known before a header is written, so one pass counts and spools the
// marks (a bit an element), and the indices are worked out from those as they are written.
#include "kernels/nonzero.h"

#include <algorithm>

#include "core/checked.h"
#include "ops/search/bounds.h"
#include "ops/search/marks.h"
#include "pipeline/spool.h"

namespace tensorctl {
namespace {

struct Found {
  // Where to start looking for a given row.
  struct Milestone {
    int64_t rows_before;
    int64_t element;
  };
  Shape shape;
  PayloadPtr marks;
  std::vector<Milestone> milestones;
  int64_t rows = 0;
};

// Calls `visit` with the index of each of the `rows`.
template <typename Visit>
void for_each_row(const Found& found, Bytes marks, Range rows, const Visit& visit) {
  constexpr size_t kStride = 64;  // bytes of marks
  const auto& milestone = *std::prev(std::upper_bound(
      found.milestones.begin(), found.milestones.end(), rows.offset,
      [](int64_t row, const Found::Milestone& next) { return row < next.rows_before; }));
  IndexCursor cursor(found.shape);
  int64_t row = milestone.rows_before;
  for (size_t at = milestone.element / 8; row < rows.end(); at += kStride) {
    for_each_mark(marks.subspan(at, std::min(kStride, marks.size() - at)), [&](int64_t i) {
      if (row >= rows.offset && row < rows.end()) {
        cursor.move_to(static_cast<int64_t>(at) * 8 + i);
        visit(cursor.index());
      }
      ++row;
    });
  }
}

// Some `columns` of the indices. Rows past those found hold `fill`.
class IndexPayload final : public Payload {
 public:
  IndexPayload(std::shared_ptr<const Found> found, int64_t rows, Range columns, int64_t fill)
      : Payload(checked_mul(rows, 8 * columns.size)),
        found_(std::move(found)),
        columns_(columns),
        fill_(fill) {}

  // Not whole rows: a common multiple of those and a compressor's chunks would be huge.
  AccessPattern access_pattern() const override { return {.unit = 8}; }

  std::unique_ptr<Reader> open(const Context& context) const override {
    const Mapping marks = addressable(context, found_->marks, Verify::kNothing);
    return generating_reader([this, marks](int64_t offset, MutableBytes out, Workspace&) {
      const Range cells{offset / 8, std::ssize(out) / 8};
      const int64_t first = cells.offset / columns_.size;
      const int64_t count = std::min(found_->rows, ceil_div(cells.end(), columns_.size)) - first;
      int64_t from = columns_.offset + cells.offset % columns_.size;
      uint8_t* next = out.data();
      const auto write_row = [&](const Shape& index) {
        const int64_t end = std::min(columns_.end(), from + (out.data() + out.size() - next) / 8);
        for (int64_t i = from; i < end; ++i, next += 8) store(next, index[i]);
        from = columns_.offset;
      };
      if (count > 0) for_each_row(*found_, marks.bytes, {first, count}, write_row);
      for (; next < out.data() + out.size(); next += 8) store(next, fill_);
    });
  }

  void describe(std::vector<std::string>& steps) const override {
    steps.push_back(fmt::format("list the indices of {} marked elements", found_->rows));
  }

 private:
  std::shared_ptr<const Found> found_;
  Range columns_;
  int64_t fill_;
};

void add_results(const Tensor& tensor, const NonzeroOptions& options,
                 const std::shared_ptr<const Found>& found, std::vector<Tensor>& results) {
  const int64_t rows = fixed_rows(tensor, options).value_or(found->rows);
  int64_t axis = 0;
  for (const Bound& bound : nonzero_bound(tensor, options)) {
    const Range columns = options.as_tuple ? Range{axis++, 1} : Range{0, std::ssize(tensor.shape)};
    results.push_back(result_within(
        bound, rows, tensor, std::make_shared<IndexPayload>(found, rows, columns, options.fill)));
  }
}

}  // namespace

void count_nonzero(std::span<const Tensor> tensors, const NonzeroOptions& options,
                   const std::function<void(const Tensor&, int64_t count)>& on_count,
                   const Context& context) {
  require_markable(tensors, options);
  scan(context, tensors, [&](size_t i) {
    const auto end = [&, i](int64_t count) { on_count(tensors[i], count); };
    return marking_job(tensors[i], options, {.needs_order = false, .end = end});
  });
}

std::vector<Tensor> nonzero(std::span<const Tensor> tensors, const NonzeroOptions& options,
                            const Context& context) {
  require_markable(tensors, options);
  std::vector<Tensor> results;
  Spool spool;
  scan(context, tensors, [&](size_t i) {
    // As a tuple, a scalar counts as a vector of one.
    const auto found =
        std::make_shared<Found>(Found{tensors[i].shape.empty() ? Shape{1} : tensors[i].shape});
    const auto process = [&spool, found](const MarkedBlock& block, Workspace&) -> MarkedCommit {
      return [&spool, found, block](int64_t wanted) {
        if (block.first == 0) spool.expect(ceil_div(element_count(found->shape), 8));
        spool.write(block.marks);
        if (wanted > 0) found->milestones.push_back({found->rows, block.first});
        found->rows += wanted;
      };
    };
    const auto end = [&, found, i](int64_t) {
      found->marks = spool.finish();
      add_results(tensors[i], options, found, results);
    };
    return marking_job(tensors[i], options, {.process = process, .end = end});
  });
  return results;
}

}  // namespace tensorctl
