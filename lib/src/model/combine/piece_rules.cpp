#include "model/combine/piece_rules.h"

#include <algorithm>
#include <set>

#include "core/fail.h"
#include "core/strings.h"

namespace tensorctl {

AxisRules::AxisRules(std::vector<AxisRule> rules) : rules_(std::move(rules)) {
  if (rules_.empty()) rules_.emplace_back();
  for (const AxisRule& rule : rules_) matched_.push_back(rule.pattern == "*");
}

std::optional<int64_t> AxisRules::find(std::span<const std::string> names) {
  std::optional<int64_t> axis;
  for (size_t i = rules_.size(); i-- > 0;) {
    const auto matches = [&](const std::string& name) {
      return name_matches(rules_[i].pattern, name);
    };
    if (std::ranges::none_of(names, matches)) continue;
    matched_[i] = true;
    axis = rules_[i].axis;
  }
  return axis;
}

int64_t AxisRules::require(std::span<const std::string> names) {
  if (const std::optional<int64_t> axis = find(names)) return *axis;
  fail(ErrorKind::kUsage, "no axis is given for {}; add `ModelConcat::axes=N` for all the rest",
       quote(names.back()));
}

void AxisRules::require_matches() const {
  for (size_t i = 0; i < rules_.size(); ++i) {
    if (matched_[i]) continue;
    fail(ErrorKind::kUsage,
         "`ModelConcat::axes='{}={}'` matches no tensor; correct it, or leave it out",
         rules_[i].pattern, rules_[i].axis);
  }
}

void replace_tensors(ModelPart& part,
                     const std::function<std::vector<Tensor>(std::vector<Tensor>)>& change) {
  const auto key = [](const Tensor& t) {
    return std::pair(-t.dtype.bits(), std::string_view(t.name));
  };
  std::vector<Tensor>& tensors = part.bundle.tensors;
  const bool was_sorted = part.format == "safetensors" && tensors.size() > 1 &&
                          std::ranges::is_sorted(tensors, {}, key);
  tensors = change(std::move(tensors));
  if (was_sorted) std::ranges::sort(tensors, {}, key);
}

PiecePatterns::PiecePatterns(const PiecesRule& rule)
    : pieces(expand_braces(rule.pieces)), whole(rule.whole) {
  if (pieces.size() < 2 && pieces[0] == rule.pieces) {
    fail(ErrorKind::kUsage,
         "{} lists no pieces; put them in braces, as in {{q,k,v}} or {{0..63}}, and the rule in "
         "quotes",
         quote(rule.pieces));
  }
  if (std::set(pieces.begin(), pieces.end()).size() != pieces.size())
    fail(ErrorKind::kUsage, "{} lists a piece twice; keep one", quote(rule.pieces));
  if (expand_braces(whole)[0] != whole)
    fail(ErrorKind::kUsage, "{} is the whole, so it has no braces; swap the two sides",
         quote(whole));
  for (const std::string& piece : pieces) {
    if (std::ranges::count(piece, '*') == std::ranges::count(whole, '*')) continue;
    fail(ErrorKind::kUsage, "each * carries over, so {} and {} need the same number of them",
         quote(piece), quote(whole));
  }
}

std::vector<std::string> PiecePatterns::names_for(const Captures& captures) const {
  std::vector<std::string> names;
  names.reserve(pieces.size());
  for (const std::string& piece : pieces) names.push_back(fill_stars(piece, captures));
  return names;
}

}  // namespace tensorctl
