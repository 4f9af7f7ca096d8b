#include "tensorctl/select.h"

#include "core/fail.h"
#include "core/strings.h"
#include "core/utf8.h"

namespace tensorctl {

RenameRule prefix_rule(std::string prefix) {
  return [prefix = std::move(prefix)](std::string& name) {
    if (!name.starts_with(prefix)) return false;
    name.erase(0, prefix.size());
    return true;
  };
}

void Renaming::add(RenameRule rule) {
  rules_.push_back(std::move(rule));
  matched_.push_back(false);
}

std::string Renaming::renamed(std::string name, std::vector<bool>& matched) const {
  const bool was_utf8 = is_utf8(name);
  for (size_t i = 0; i < rules_.size(); ++i) {
    if (rules_[i](name)) matched[i] = true;
  }
  if (was_utf8 && !is_utf8(name)) {
    fail(ErrorKind::kUsage, "its new name {} is not UTF-8; match and write whole characters",
         quote(name));
  }
  return name;
}

void Renaming::apply(std::vector<Tensor>& tensors, FormerNames& former) {
  if (rules_.empty()) return;
  // An alias may be of a tensor that is not among these, and so does not count as a match.
  std::vector<bool> uncounted(rules_.size());
  for (Tensor& tensor : tensors) {
    with_error_context(tensor, [&] {
      std::string name = renamed(tensor.name, matched_);
      // A name that came twice to begin with is for merge() to refuse, which knows both files.
      const std::string& rival = former.try_emplace(name, tensor.name).first->second;
      if (rival != tensor.name) {
        fail(ErrorKind::kUsage,
             "both it and {} would be named {}; narrow the rule, or leave one out with "
             "`ModelSource::exclude`",
             quote(rival), quote(name));
      }
      if (const std::optional<std::string> alias = tensor.origin().alias_of) {
        tensor.own_origin().alias_of = renamed(*alias, uncounted);
      }
      tensor.name = std::move(name);
    });
  }
}

}  // namespace tensorctl
