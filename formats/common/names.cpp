#include "common/names.h"

#include "core/fail.h"
#include "distributed/ranks.h"

namespace tensorctl {

void check_unique_names(const std::vector<Tensor>& tensors) {
  if (tensors.size() < 2) return;
  std::unordered_map<std::string_view, const Tensor*> seen(tensors.size());
  for (const Tensor& tensor : tensors) {
    const auto [first, is_new] = seen.try_emplace(tensor.name, &tensor);
    if (is_new) continue;
    const std::string& earlier = first->second->origin().file;
    if (earlier != tensor.origin().file) refuse_ranks(tensors);
    throw error_with(ErrorKind::kBadInput,
                     earlier == tensor.origin().file
                         ? say("the name comes twice, but names must be unique")
                         : say("the name is also in {}, but names must be unique; choose with "
                               "`ModelSource::include` or `ModelSource::exclude`, or write each "
                               "input apart with `ModelOutput::folder`",
                               earlier),
                     tensor.origin().file, tensor.name);
  }
}

std::string UniqueNames::claim(const std::string& name) {
  std::string unique = name;
  while (!last_suffixes_.try_emplace(unique, 0).second) {
    unique = fmt::format("{}.{}", name, ++last_suffixes_[name]);
  }
  return unique;
}

void UniqueNames::claim_all(std::vector<Tensor>& tensors) {
  std::vector<Tensor*> repeats;
  for (Tensor& tensor : tensors) {
    if (!last_suffixes_.try_emplace(tensor.name, 0).second) repeats.push_back(&tensor);
  }
  for (Tensor* tensor : repeats) tensor->name = claim(tensor->name);
}

}  // namespace tensorctl
