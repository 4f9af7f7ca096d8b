#include "ops/search/marks.h"

#include <algorithm>
#include <atomic>

#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/tensor.h"
#include "kernels/nonzero.h"
#include "ops/search/bounds.h"
#include "ops/search/condition.h"
#include "ops/values/elements.h"
#include "tensorctl/transform.h"

namespace tensorctl {

void require_markable(std::span<const Tensor> tensors, const NonzeroOptions& options) {
  const DType* checked = nullptr;
  for (const Tensor& tensor : tensors) {
    payload_of(tensor);
    if (checked != nullptr && *checked == tensor.dtype) continue;
    with_error_context(tensor, [&] { marker_for(with_values(tensor).dtype, options.where); });
    checked = &tensor.dtype;
  }
}

Job marking_job(const Tensor& stored, const NonzeroOptions& options, MarkedJob marked) {
  const Tensor tensor = with_values(stored);
  constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();
  const int64_t width = tensor.dtype.row().width();
  const std::optional<int64_t> rows = fixed_rows(tensor, options);
  const int64_t limit = std::min(options.limit.value_or(kNoLimit),
                                 options.size_is_bound ? kNoLimit : rows.value_or(kNoLimit));
  const auto count = std::make_shared<std::atomic<int64_t>>(0);

  // Eight elements to a cut, so that each block's marks are whole bytes.
  Job job{.payload = (marked.needs_order ? values_of : unordered_values_of)(tensor, "nonzero"),
          .unit = 8 * width};
  job.process = [=, mark = marker_for(tensor.dtype, options.where),
                 process = std::move(marked.process)](const Block& block,
                                                      Workspace& workspace) -> Commit {
    const int64_t elements = std::ssize(block.bytes) / width;
    const MutableBytes marks = workspace.take(ceil_div(elements, 8));
    mark(block.bytes.data(), elements, marks.data());
    const int64_t found = count_marks(marks);
    MarkedCommit commit;
    if (process) commit = process({block.starts[0] / width, block.bytes, marks, found}, workspace);
    return [=, commit = std::move(commit)] {
      const int64_t wanted = std::min(found, limit - *count);
      if (commit) commit(wanted);
      *count += wanted;
    };
  };
  if (limit != kNoLimit) job.satisfied = [=] { return *count >= limit; };
  if (marked.end) job.end = [count, end = std::move(marked.end)] { end(*count); };
  return job;
}

}  // namespace tensorctl
