// The first half of every nonzero function: a job that turns blocks of a tensor into marks.
#pragma once

#include <utility>

#include "pipeline/scan.h"
#include "tensorctl/search.h"

namespace tensorctl {

struct MarkedBlock {
  int64_t first = 0;  // the position of the block's first element
  Bytes values;       // unpacked
  Bytes marks;
  int64_t found = 0;  // how many are set
};

// Runs in order. `wanted` is how many of the block's marks are within the limit.
using MarkedCommit = std::function<void(int64_t wanted)>;

struct MarkedJob {
  // Whether positions must be logical. If not, the tensor may be read in the order stored.
  bool needs_order = true;
  // Runs in parallel, and may be empty.
  std::function<MarkedCommit(const MarkedBlock&, Workspace&)> process;
  std::function<void(int64_t count)> end;
};

Job marking_job(const Tensor& stored, const NonzeroOptions& options, MarkedJob marked);

// Throws for the first tensor that marking_job would refuse, before any work is done.
void require_markable(std::span<const Tensor> tensors, const NonzeroOptions& options);

// Follows ascending row-major positions with few divisions.
class IndexCursor {
 public:
  explicit IndexCursor(const Shape& shape) : shape_(shape), index_(shape.size(), 0) {}

  // Returns the first axis whose entry may have changed, or the rank if none did.
  size_t move_to(int64_t position) {
    int64_t carry = position - std::exchange(position_, position);
    size_t axis = index_.size();
    while (axis > 0 && carry > 0) {
      --axis;
      const int64_t sum = index_[axis] + carry;
      carry = sum < shape_[axis] ? 0 : sum - shape_[axis] < shape_[axis] ? 1 : sum / shape_[axis];
      index_[axis] = sum - carry * shape_[axis];
    }
    return axis;
  }

  const Shape& index() const { return index_; }

 private:
  const Shape& shape_;
  Shape index_;
  int64_t position_ = 0;
};

}  // namespace tensorctl
