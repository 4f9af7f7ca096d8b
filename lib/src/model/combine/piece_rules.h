// The rules of concat and split at work.
#pragma once

#include "ops/names/patterns.h"
#include "tensorctl/join.h"

namespace tensorctl {

class AxisRules {
 public:
  explicit AxisRules(std::vector<AxisRule> rules);

  // That of the first rule that matches any of the names.
  std::optional<int64_t> find(std::span<const std::string> names);
  // The same, for the tensor that they stand for. Throws if there is none.
  int64_t require(std::span<const std::string> names);

  // Throws if a rule has matched no name, which is most often a typing mistake.
  void require_matches() const;

 private:
  std::vector<AxisRule> rules_;
  std::vector<bool> matched_;
};

// Replaces a part's tensors. The safetensors library sorts by width and name, so a file that was in
// that order stays in it, and cutting what was joined gives the very same file.
void replace_tensors(ModelPart& part,
                     const std::function<std::vector<Tensor>(std::vector<Tensor>)>& change);

struct PiecePatterns {
  explicit PiecePatterns(const PiecesRule& rule);

  std::vector<std::string> names_for(const Captures& captures) const;

  std::vector<std::string> pieces;
  std::string whole;
};

}  // namespace tensorctl
