// A reduction sees its source as [groups, rows, columns], and folds the rows. Axes that are not
// neighbours are first moved to the end. The source is cut into chunks that depend on the shape
// alone, and these are merged in order, so neither threads nor formats change a sum.
#include "ops/compute/reduce.h"

#include <algorithm>
#include <numeric>

#include "core/fail.h"
#include "core/shape.h"
#include "ops/compute/fuse.h"
#include "ops/compute/rearrange.h"
#include "ops/compute/reducers.h"
#include "ops/gather/broadcast.h"
#include "pipeline/derived.h"
#include "pipeline/ranges.h"
#include "pipeline/spool.h"

namespace tensorctl {
namespace {

constexpr int64_t kChunkElements = 128 << 10;
constexpr int64_t kLargestTop = 1 << 20;

struct Folding {
  std::shared_ptr<const Reducer> reducer;
  int64_t width = 0;  // of a value
  int64_t rows = 1;
  int64_t columns = 1;

  int64_t row_bytes() const { return columns * width; }
  // Whole groups, where one fits.
  int64_t chunk_rows() const {
    const int64_t fitting = kChunkElements / columns;
    return rows <= fitting ? fitting / rows * rows : fitting;
  }
};

class FoldPass {
 public:
  explicit FoldPass(const Folding& folding) : folding_(folding), reducer_(*folding.reducer) {}

  PayloadPtr run(const Context& context, const PayloadPtr& source) {
    scan(context, {.payload = window(source, {0, source->size()}),
                   .unit = folding_.chunk_rows() * folding_.row_bytes(),
                   .process = [this](const Block& block, Workspace& workspace) {
                     return folding_.rows <= folding_.chunk_rows() ? whole_groups(block, workspace)
                                                                   : partial(block, workspace);
                   }});
    return results_.finish();
  }

 private:
  int64_t state_size() const { return folding_.columns * reducer_.state_bytes; }
  int64_t result_size() const { return folding_.columns * reducer_.result_bytes; }

  Commit whole_groups(const Block& block, Workspace& workspace) {
    const int64_t group_size = folding_.rows * folding_.row_bytes();
    const int64_t groups = std::ssize(block.bytes) / group_size;
    uint8_t* states = workspace.take(state_size()).data();
    const MutableBytes out = workspace.take(groups * result_size());
    for (int64_t i = 0; i < groups; ++i) {
      reducer_.reduce(&block.bytes[i * group_size], folding_.rows, folding_.columns, 0, states);
      reducer_.finish(states, folding_.columns, &out[i * result_size()]);
    }
    return [this, out] { results_.write(out); };
  }

  Commit partial(const Block& block, Workspace& workspace) {
    struct Stretch {
      Range rows;  // within its group
      MutableBytes states;
    };
    std::vector<Stretch> stretches;
    const int64_t chunk = folding_.chunk_rows();
    int64_t row = block.starts[0] / folding_.row_bytes();
    for (Bytes rest = block.bytes; !rest.empty();) {
      const int64_t first = row % folding_.rows;
      const int64_t count = std::min(chunk - row % chunk, folding_.rows - first);
      stretches.push_back({{first, count}, workspace.take(state_size())});
      reducer_.reduce(rest.data(), count, folding_.columns, first, stretches.back().states.data());
      rest = rest.subspan(count * folding_.row_bytes());
      row += count;
    }
    return [this, stretches = std::move(stretches)] {
      for (const Stretch& stretch : stretches) add(stretch.rows, stretch.states);
    };
  }

  void add(Range rows, Bytes states) {
    if (rows.offset == 0) {
      states_.assign(states.begin(), states.end());
    } else {
      reducer_.merge(states_.data(), states.data(), folding_.columns);
    }
    if (rows.end() < folding_.rows) return;
    std::vector<uint8_t> out(result_size());
    reducer_.finish(states_.data(), folding_.columns, out.data());
    results_.write(out);
  }

  const Folding& folding_;
  const Reducer& reducer_;
  std::vector<uint8_t> states_;  // of the group that is under way
  Spool results_;
};

// The axes that are folded, in order, and the shape that is left.
struct Axes {
  Axes(const Shape& shape, const std::optional<Shape>& given, bool keep_axes)
      : folded(distinct_axes(shape, given)) {
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const bool is_folded = std::ranges::count(folded, axis) > 0;
      if (is_folded) rows *= shape[axis];
      if (!is_folded) others.push_back(axis);
      if (!is_folded || keep_axes) result.push_back(is_folded ? 1 : shape[axis]);
    }
  }

  std::vector<int> folded;
  std::vector<int> others;
  Shape result;
  int64_t rows = 1;
};

// `source` has at least one row.
Tensor fold_tensor(const Term& source, const Axes& axes, std::shared_ptr<const Reducer> reducer,
                   Tensor result, int64_t most_columns = kChunkElements) {
  const std::vector<int>& folded = axes.folded;
  Folding folding{std::move(reducer), width_of(source->lane), axes.rows};
  const size_t after = folded.empty() ? source->shape.size() : folded.back() + 1;
  for (const int64_t extent : std::span(source->shape).subspan(after)) folding.columns *= extent;
  Term arranged = source;
  if (!folded.empty() &&
      (folded.back() - folded[0] >= std::ssize(folded) || folding.columns > most_columns)) {
    std::vector<int> order = axes.others;
    order.insert(order.end(), folded.begin(), folded.end());
    arranged = permuted(source, order);
    folding.columns = 1;
  }
  const PayloadPtr values = computed(arranged).payload;
  result.payload = derived(
      {values}, result.nbytes(),
      fmt::format("reduce {} to one, and set the results aside", counted(axes.rows, "value")),
      [folding, values](const Context& context) { return FoldPass(folding).run(context, values); });
  return result;
}

// A leaf of this dtype and lane, which is literal if `source` is.
Term typed_as(const Term& source, const DType& dtype, Lane lane, Tensor stored) {
  return std::make_shared<const TermNode>(
      TermNode{stored.shape, dtype, lane, source->is_literal, stored});
}

Term as_numbers(const Term& term) { return in_lane(term, std::max(term->lane, Lane::kInt64)); }

// In float64 or int64.
Term total(const Term& term, const Axes& axes) {
  const Term source = as_numbers(term);
  const Lane lane = is_float(term->lane) ? Lane::kFloat64 : Lane::kInt64;
  if (axes.rows == 0)
    return term_of(broadcast_to(computed(in_lane(literal(false), lane)), axes.result));
  return term_of(
      fold_tensor(source, axes, sum_reducer(source->lane), array_of(dtype_of(lane), axes.result)));
}

Term mean_of(const Term& term, const Axes& axes) {
  return total(is_float(term->lane) ? term : in_lane(term, Lane::kFloat64), axes) /
         literal(axes.rows);
}

// The values stay float64 until they are used, so that a result is rounded only once.
Term float_result(const Term& source, const Term& values) {
  if (is_float(source->lane)) return term_like(source, tensor_of(values));
  return typed_as(source, dtype_of(Lane::kFloat32),
                  source->is_literal ? Lane::kFloat64 : Lane::kFloat32, tensor_of(values));
}

Term extreme(const Term& term, const Axes& axes, bool largest, bool gives_index) {
  if (axes.rows == 0) {
    fail(ErrorKind::kUsage, "the shape {} is empty there, so it has no largest or smallest value",
         to_string(term->shape));
  }
  const Term source = as_numbers(term);
  const Tensor result =
      fold_tensor(source, axes, extreme_reducer(source->lane, largest, gives_index),
                  array_of(dtype_of(gives_index ? Lane::kInt64 : source->lane), axes.result));
  return gives_index ? typed_as(term, result.dtype, Lane::kInt64, result) : term_like(term, result);
}

}  // namespace

Term reduced(Fold fold, const Term& term, const std::optional<Shape>& given, bool keep_axes) {
  const Axes axes(term->shape, given, keep_axes);
  if (fold == Fold::kSum) {
    const Term sum = total(term, axes);
    return is_float(term->lane) ? float_result(term, sum)
                                : typed_as(term, sum->dtype, sum->lane, tensor_of(sum));
  }
  if (fold == Fold::kMean) return float_result(term, mean_of(term, axes));
  if (fold == Fold::kNorm) {
    const Term wide = in_lane(term, Lane::kFloat64);
    return float_result(term, elementwise(Op::kSqrt, {total(wide * wide, axes)}));
  }
  if (fold == Fold::kStd) {
    return with_rereading(term, "take their standard deviation", [axes, given](const Term& x) {
      const Term gap = in_lane(x, Lane::kFloat64) - mean_of(x, Axes(x->shape, given, true));
      return float_result(x, elementwise(Op::kSqrt, {mean_of(gap * gap, axes)}));
    });
  }
  if (fold == Fold::kAny || fold == Fold::kAll) {
    const Term count = total(in_lane(term, Lane::kBool), axes);
    return fold == Fold::kAny ? in_lane(count, Lane::kBool)
                              : elementwise(Op::kEqual, {count, literal(axes.rows)});
  }
  return extreme(term, axes, fold == Fold::kMax || fold == Fold::kArgMax, fold >= Fold::kArgMin);
}

Term softmax(const Term& term, int64_t axis) {
  axis_of(term->shape, axis);
  Term floats = is_float(term->lane) ? term : in_lane(term, Lane::kFloat32);
  if (element_count(term->shape) == 0) return floats;
  return with_rereading(floats, "take their softmax", [axis](const Term& x) {
    const Term powers = elementwise(Op::kExp, {x - reduced(Fold::kMax, x, Shape{axis}, true)});
    return term_like(x, computed(powers / reduced(Fold::kSum, powers, Shape{axis}, true)));
  });
}

Term top(const Term& term, int64_t k, int64_t axis, bool gives_index) {
  const Axes axes(term->shape, Shape{axis}, false);
  if (k < 0 || k > axes.rows) {
    fail(ErrorKind::kUsage, "axis {} of the shape {} has no {} largest values; take 0 to {}", axis,
         to_string(term->shape), k, axes.rows);
  }
  if (k > kLargestTop) fail(ErrorKind::kLimit, "k is past the limit of {}", kLargestTop);
  const Term source = as_numbers(term);
  Shape shape = axes.result;
  shape.push_back(k);
  const Tensor last =
      fold_tensor(source, axes, top_reducer(source->lane, k, gives_index),
                  array_of(dtype_of(gives_index ? Lane::kInt64 : source->lane), shape), 1);
  std::vector<int> order(shape.size() - 1);
  std::iota(order.begin(), order.end(), 0);
  order.insert(order.begin() + axes.folded[0], static_cast<int>(order.size()));
  return permuted(
      gives_index ? typed_as(term, last.dtype, Lane::kInt64, last) : term_like(term, last), order);
}

}  // namespace tensorctl
