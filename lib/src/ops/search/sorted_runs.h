// Sorting more keys than fit in memory. Blocks are sorted in parallel and spooled as runs. The
// range of keys is then cut into pieces that each hold about one block from all the runs together,
// and those too are sorted in parallel.
#pragma once

#include "pipeline/scan.h"

namespace tensorctl {

template <typename Key>
struct KeySorting {
  // Turns unpacked values into keys where they lie. Runs in parallel.
  std::function<void(std::span<Key>)> to_keys;
  // Without it, `counts` below is empty.
  bool wants_counts = false;
  // Gets distinct keys in ascending order, and may change them. Runs in parallel, and its commits
  // come in the order of the keys.
  std::function<Commit(std::span<Key> keys, std::span<const int64_t> counts)> emit;
};

// Key is uint32_t or uint64_t, and as wide as the values.
template <typename Key>
void sort_distinct(const Context& context, const Tensor& tensor, const PayloadPtr& values,
                   const KeySorting<Key>& sorting);

}  // namespace tensorctl
