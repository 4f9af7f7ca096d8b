#include <algorithm>

#include "core/dtype_table.h"
#include "core/shape.h"
#include "core/tensor.h"
#include "kernels/nonzero.h"
#include "ops/search/condition.h"
#include "ops/search/marks.h"
#include "tensorctl/measure.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

// `marks` are those of a block whose first element is at `position`.
Soundness::Found found_in(Bytes marks, int64_t position, const Shape& shape) {
  const auto byte = std::find_if(marks.begin(), marks.end(), [](uint8_t b) { return b != 0; });
  if (byte == marks.end()) return {};
  return {count_marks(marks),
          unravel(position + 8 * (byte - marks.begin()) + std::countr_zero(*byte), shape)};
}

void add(Soundness::Found& total, const Soundness::Found& later) {
  if (total.count == 0) total.first_index = later.first_index;
  total.count += later.count;
}

// A value with a NaN in one part and an infinity in the other counts as NaN.
Job finding_job(const Tensor& tensor, const std::shared_ptr<Soundness>& result) {
  const auto process = [result, dtype = tensor.dtype, shape = tensor.shape](
                           const MarkedBlock& block, Workspace&) -> MarkedCommit {
    if (block.found == 0) return {};
    std::vector<uint8_t> marks(block.marks.size());
    marker_for(dtype, {Condition::Test::kNan})(
        block.values.data(), std::ssize(block.values) / dtype.row().width(), marks.data());
    const Soundness::Found nan = found_in(marks, block.first, shape);
    for (size_t i = 0; i < marks.size(); ++i) marks[i] ^= block.marks[i];
    return [result, nan, inf = found_in(marks, block.first, shape)](int64_t) {
      add(result->nan, nan);
      add(result->inf, inf);
    };
  };
  return marking_job(tensor, {.where = {Condition::Test::kNonFinite}}, {.process = process});
}

}  // namespace

void check_values(std::span<const Tensor> tensors, const Results<Soundness>& results,
                  const Context& context) {
  const auto make_job = [&](size_t i) {
    const Tensor tensor = with_values(tensors[i]);
    const auto result = std::make_shared<Soundness>();
    result->has_values = tensor.dtype.has_values();
    Job job = part_of(tensor.dtype).kind() == DTypeKind::kFloat
                  ? finding_job(tensor, result)
                  : Job{.payload = payload_of(tensor),
                        .accepts_tiles = true,
                        .process = [](const Block&, Workspace&) { return Commit(); }};
    job.end = [&results, i, result] { results.on_result(i, *result); };
    return job;
  };
  scan(context, tensors, make_job, results.on_error);
}

}  // namespace tensorctl
