#include "tensorctl/select.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "core/fail.h"
#include "core/strings.h"

namespace tensorctl {
namespace {

constexpr size_t kNamesShown = 3;
// Near names are a courtesy, and must not slow down a search through a great many inputs.
constexpr size_t kMostNamesCompared = 100'000;

bool has_wildcard(const std::string& pattern) {
  return pattern.find_first_of("*?[\\") != pattern.npos;
}

}  // namespace

bool name_matches(const std::string& pattern, const std::string& name) {
  if (pattern == name) return true;
  if (!has_wildcard(pattern)) return false;
  // fnmatch would stop at a NUL; any other character that no pattern names serves as well.
  std::string plain = name;
  std::replace(plain.begin(), plain.end(), '\0', '\1');
  return fnmatch(pattern.c_str(), plain.c_str(), 0) == 0;
}

NamePatterns::NamePatterns(std::vector<std::string> patterns) : patterns_(std::move(patterns)) {
  for (size_t i = 0; i < patterns_.size(); ++i) {
    matched_[patterns_[i]] = false;
    if (has_wildcard(patterns_[i])) wildcards_.push_back(i);
  }
}

bool NamePatterns::match(const std::string& name) {
  const auto exact = matched_.find(name);
  bool any = exact != matched_.end();
  if (any) exact->second = true;
  for (const size_t i : wildcards_) {
    if (name_matches(patterns_[i], name)) any = matched_[patterns_[i]] = true;
  }
  return any;
}

std::vector<std::string> NamePatterns::unmatched() const {
  std::vector<std::string> idle;
  std::copy_if(patterns_.begin(), patterns_.end(), std::back_inserter(idle),
               [&](const std::string& pattern) { return !matched_.at(pattern); });
  return idle;
}

Selection::Selection(const std::vector<std::string>& include, std::vector<std::string> exclude)
    : include_(include), exclude_(std::move(exclude)) {}

void Selection::filter(std::vector<Tensor>& tensors) { take_out(tensors); }

std::vector<std::string> Selection::take_out(
    std::vector<Tensor>& tensors, const std::function<std::string(const Tensor&)>& other_name) {
  std::vector<std::string> names;
  std::erase_if(tensors, [&](const Tensor& tensor) {
    if (!include_.empty() && seen_.size() < kMostNamesCompared) seen_.push_back(tensor.name);
    const auto matches = [&](NamePatterns& patterns) {
      const bool by_own = patterns.match(tensor.name);
      return (other_name && !patterns.empty() && patterns.match(other_name(tensor))) || by_own;
    };
    if ((include_.empty() || matches(include_)) && !matches(exclude_)) return false;
    names.push_back(tensor.name);
    return true;
  });
  return names;
}

void Selection::require_matches() const {
  const std::vector<std::string> idle = include_.unmatched();
  if (idle.empty()) return;
  std::set<std::pair<size_t, std::string_view>> nearest;  // by edit distance
  for (const std::string& name : seen_) {
    nearest.emplace(name.find(idle[0]) != name.npos ? 0 : edit_distance(idle[0], name), name);
    if (nearest.size() > kNamesShown) nearest.erase(std::prev(nearest.end()));
  }
  std::vector<std::string> names;
  names.reserve(nearest.size());
  for (const auto& [distance, name] : nearest) names.push_back(quote(name));
  fail(ErrorKind::kUsage, "no tensor matches {}; {}", quote(idle[0]),
       names.empty() ? "the input has no tensors" : "did you mean " + join_choices(names) + "?");
}

}  // namespace tensorctl
