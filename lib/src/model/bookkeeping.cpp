// Tensors of a training checkpoint that are neither weights nor an optimizer's state.
#include <algorithm>

#include "core/strings.h"
#include "tensorctl/measure.h"

namespace tensorctl {

bool is_bookkeeping(const Tensor& tensor) {
  if (!tensor.shape.empty()) return false;
  std::vector<std::string_view> path = split(tensor.name, '.');
  path.front().remove_prefix(path.front().rfind('/') + 1);  // a subfolder's name
  const auto is_among = [](std::string_view word, std::string_view words) {
    const std::vector<std::string_view> all = split(words, ' ');
    return std::find(all.begin(), all.end(), word) != all.end();
  };
  if (is_among(path.front(), "state_dict model model_state_dict module")) return false;
  return is_among(path.front(), "callbacks loops scheduler lr_scheduler lr_schedulers") ||
         path.back().starts_with("best") || path.back() == "kth_value";
}

}  // namespace tensorctl
