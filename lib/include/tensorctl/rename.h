// Changing tensors' names by rule.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tensorctl/tensor.h"

namespace tensorctl {

// Changes a name where it stands, and returns whether it matched.
using RenameRule = std::function<bool(std::string& name)>;

// Removes `prefix`, once, from the names that start with it.
RenameRule prefix_rule(std::string prefix);

// Replaces every match of an ECMAScript regular expression. In `text`, $1, ${1} or \1 is a group,
// $0 or $& is the whole match, and $$ and \\ are those characters.
RenameRule regex_rule(const std::string& pattern, std::string_view text);

// For each name in one output, the name that it had before.
using FormerNames = std::unordered_map<std::string, std::string>;

// Rules that run in order. It remembers which have matched, so that it can span many inputs.
class Renaming {
 public:
  void add(RenameRule rule);

  // Origin::alias_of follows. Throws if a tensor would get the name of another, here or in an
  // earlier call with the same `former`.
  void apply(std::vector<Tensor>& tensors, FormerNames& former);
  void apply(std::vector<Tensor>& tensors);

  // For each rule, whether it has matched any name so far.
  const std::vector<bool>& matched() const { return matched_; }

 private:
  std::string renamed(std::string name, std::vector<bool>& matched) const;

  std::vector<RenameRule> rules_;
  std::vector<bool> matched_;
};

}  // namespace tensorctl
