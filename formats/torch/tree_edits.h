// How a bundle differs from the tree that it was read with.
#pragma once

#include <map>
#include <set>

#include "torch/tree.h"

namespace tensorctl {

struct TreeEdits {
  struct Replacement {
    const Tensor* tensor;
    const std::string* tie;  // the name that all the tensors of the same elements go by
  };

  std::unordered_map<uint32_t, Replacement> tensors;  // by the node of the call that rebuilds each
  std::set<Slot> dropped;
  std::map<Slot, MetadataEntry> values;  // one that is JSON is a number, true or false
  std::vector<MetadataEntry> unplaced;
};

// It points into the bundle. Throws where the edits cannot be made in the tree.
TreeEdits edits_of(const Bundle& bundle);

}  // namespace tensorctl
