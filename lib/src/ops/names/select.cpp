#include "tensorctl/select.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "core/fail.h"
#include "core/strings.h"
#include "ops/names/patterns.h"

namespace tensorctl {
namespace {

constexpr size_t kNamesShown = 3;
// Near names are a courtesy, and must not slow down a search through a great many inputs.
constexpr size_t kMostNamesCompared = 100'000;

bool has_wildcard(const std::string& pattern) {
  return pattern.find_first_of("*?[\\") != pattern.npos;
}

// Braces may also be meant as they stand.
std::vector<std::string> readings_of(const std::string& pattern) {
  std::vector<std::string> globs = expand_braces(pattern);
  if (globs[0] != pattern) globs.push_back(pattern);
  return globs;
}

bool glob_matches(const std::string& glob, const std::string& name) {
  if (glob == name) return true;
  if (!has_wildcard(glob)) return false;
  // fnmatch would stop at a NUL; any other character that no pattern names serves as well.
  std::string plain = name;
  std::replace(plain.begin(), plain.end(), '\0', '\1');
  return fnmatch(glob.c_str(), plain.c_str(), 0) == 0;
}

}  // namespace

bool name_matches(const std::string& pattern, const std::string& name) {
  if (pattern.find('{') == pattern.npos) return glob_matches(pattern, name);
  return std::ranges::any_of(readings_of(pattern),
                             [&](const std::string& glob) { return glob_matches(glob, name); });
}

NamePatterns::NamePatterns(std::vector<std::string> patterns)
    : patterns_(std::move(patterns)), matched_(patterns_.size()) {
  for (size_t i = 0; i < patterns_.size(); ++i) {
    for (std::string& glob : readings_of(patterns_[i])) {
      if (has_wildcard(glob)) {
        wildcards_.emplace_back(std::move(glob), i);
      } else {
        exact_.emplace(std::move(glob), i);
      }
    }
  }
}

bool NamePatterns::match(const std::string& name) {
  bool any = false;
  for (auto [exact, end] = exact_.equal_range(name); exact != end; ++exact)
    any = matched_[exact->second] = true;
  for (const auto& [glob, i] : wildcards_) {
    if (glob_matches(glob, name)) any = matched_[i] = true;
  }
  return any;
}

std::vector<std::string> NamePatterns::unmatched() const {
  std::vector<std::string> idle;
  for (size_t i = 0; i < patterns_.size(); ++i) {
    if (!matched_[i]) idle.push_back(patterns_[i]);
  }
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
    const bool is_excluded = matches(exclude_);
    if ((include_.empty() || matches(include_)) && !is_excluded) return false;
    names.push_back(tensor.name);
    return true;
  });
  return names;
}

void Selection::note_idle_excludes(const Context& context) const {
  for (const std::string& pattern : exclude_.unmatched())
    note(context, "`ModelSource::exclude='{}'` matches no tensor", pattern);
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
