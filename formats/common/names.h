// Keeping the names in a file unique.
#pragma once

#include <unordered_map>

#include "tensorctl/tensor.h"

namespace tensorctl {

void check_unique_names(const std::vector<Tensor>& tensors);

// Gives a name that is taken the suffix .1, .2 and so on.
class UniqueNames {
 public:
  std::string claim(const std::string& name);
  // New names are claimed first, so that a suffix never displaces one of them.
  void claim_all(std::vector<Tensor>& tensors);

 private:
  std::unordered_map<std::string, int64_t> last_suffixes_;
};

}  // namespace tensorctl
