// The elements that an elided print shows, and fetching just those.
#pragma once

#include <optional>

#include "pipeline/payload.h"
#include "tensorctl/show.h"

namespace tensorctl {

// The shown elements form a smaller array, and are numbered in its row-major order.
class Edges {
 public:
  Edges(const Shape& shape, const std::optional<Elision>& elision);

  const Shape& shape() const { return shown_; }
  int64_t count() const { return element_count(shown_); }
  bool is_everything() const { return shown_ == whole_; }
  // Whether entries are left out just before this one of the smaller array.
  bool follows_gap(size_t axis, int64_t entry) const {
    return entry == edge_ && shown_[axis] < whole_[axis];
  }

  // Where a shown element is in the whole array: as an index, and in row-major order.
  Shape index_of(int64_t number) const;
  int64_t position_of(int64_t number) const;
  // How many shown elements come before that position.
  int64_t count_before(int64_t position) const;

 private:
  Shape whole_;
  Shape shown_;
  int64_t edge_ = 0;
};

// The edges of a slice as unpacked values, read where they are stored and not verified. Null if a
// pass over the slice is needed instead, or is as good.
PayloadPtr pick_edges(const Tensor& tensor, const Slice& slice, const Edges& edges,
                      const Context& context);

}  // namespace tensorctl
