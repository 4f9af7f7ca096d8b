// A checkpoint's pickle, with the places of its tensors and plain values, for writing it again.
#pragma once

#include <unordered_map>

#include "tensorctl/tensor.h"
#include "torch/storage.h"

namespace tensorctl {

// An item of a container: the container's node, and the item's position. {0, 0} is the root.
using Slot = std::pair<uint32_t, size_t>;

struct CheckpointTree {
  struct Leaf {
    Tensor original;
    Slot slot;  // it holds the tensor, or the compound that the tensor is a part of
    // The call that rebuilds it. Absent for one that can only be carried over as it is: a NumPy
    // array, or a part of a sparse or quantized tensor or of a subclass.
    std::optional<uint32_t> view;
  };
  struct PlainValue {
    MetadataEntry original;
    Slot slot;
  };

  std::shared_ptr<const Pickle> pickle;
  std::vector<Leaf> leaves;
  std::vector<PlainValue> plain_values;
  std::unordered_map<uint32_t, PayloadPtr> storages;  // by the node of each persistent id
  std::string obstacle;                               // why it cannot be written again, if so
};

// The bundle's tensors that take the places of the tree's, which leaves out those that are carried
// over. Throws if the bundle has no tree, or has a tensor that has no place in it.
std::vector<Tensor> replacing_tensors(const Bundle& bundle, const Context& context);

// What the members of the archive hold.
struct TreeContents {
  std::string pickle;
  std::vector<Tensor> storages;         // numbered from 0
  std::vector<MetadataEntry> metadata;  // that has no place in the tree
};

TreeContents pickle_tree(const Bundle& bundle);

}  // namespace tensorctl
