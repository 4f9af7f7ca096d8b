// Choosing tensors: by name, and for a cast.
#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "tensorctl/tensor.h"

namespace tensorctl {

// Shell wildcards (*, ?, [...]); an exact name always matches.
bool name_matches(const std::string& pattern, const std::string& name);

// A filter that remembers what it has seen, so that it can span many inputs.
class Selection {
 public:
  // With no `include` pattern, everything is included.
  Selection(const std::vector<std::string>& include, std::vector<std::string> exclude);

  // Removes the tensors that are not selected.
  void filter(std::vector<Tensor>& tensors);

  // Throws if an include pattern has matched nothing so far, and shows near names.
  void require_matches() const;

 private:
  struct Pattern {
    std::string text;
    bool matched = false;
    std::vector<std::pair<std::size_t, std::string>> nearest;  // edit distance and name
  };
  std::vector<Pattern> include_;
  std::vector<std::string> exclude_;
};

struct CastRules {
  std::vector<std::string> keep;  // patterns of names to leave alone
  bool cast_all = false;          // lifts every rule but `keep`
  // From scaled_names(), taken before any selection: a scale counts even if it is not selected.
  std::unordered_set<std::string> scaled;
};

// The names that have a "_scale" or "_scale_inv" companion among `tensors`.
std::unordered_set<std::string> scaled_names(const std::vector<Tensor>& tensors);

enum class CastChoice { kCast, kKept, kScalar, kOtherKind };

// For each tensor, whether a cast of the whole set to `to` takes it, or why not; docs/dtypes.md
// has the rules. Throws where they refuse the cast.
std::vector<CastChoice> choose_casts(const std::vector<Tensor>& tensors, const DType& to,
                                     const CastRules& rules);

}  // namespace tensorctl
