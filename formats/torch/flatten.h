// Searches the object that torch.save was given for tensors, and names each by its path.
#pragma once

#include "torch/storage.h"

namespace tensorctl {

// Plain values become metadata. `root_name` leads every name, unless it is empty.
Bundle flatten_checkpoint(const std::shared_ptr<const Pickle>& pickle, const StorageFinder& finder,
                          const Reading& reading, const std::string& root_name = "");

}  // namespace tensorctl
