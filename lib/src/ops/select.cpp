#include "tensorctl/select.h"

#include <fnmatch.h>

#include <algorithm>

#include "core/fail.h"
#include "core/strings.h"

namespace tensorctl {
namespace {

constexpr size_t kNamesShown = 3;
// Near names are a courtesy, and must not slow down a search through a great many inputs.
constexpr size_t kMostNamesCompared = 20'000;

}  // namespace

bool name_matches(const std::string& pattern, const std::string& name) {
  if (pattern == name) return true;
  if (pattern.find_first_of("*?[\\") == pattern.npos) return false;
  // fnmatch would stop at a NUL; any other character that no pattern names serves as well.
  std::string plain = name;
  std::replace(plain.begin(), plain.end(), '\0', '\1');
  return fnmatch(pattern.c_str(), plain.c_str(), 0) == 0;
}

Selection::Selection(const std::vector<std::string>& include, std::vector<std::string> exclude)
    : exclude_(std::move(exclude)) {
  for (const std::string& text : include) include_.push_back({text});
}

void Selection::filter(std::vector<Tensor>& tensors) {
  std::vector<bool> wanted(tensors.size(), include_.empty());
  for (Pattern& pattern : include_) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (name_matches(pattern.text, tensors[i].name)) wanted[i] = pattern.matched = true;
    }
    if (pattern.matched) continue;
    for (size_t i = 0; i < std::min(tensors.size(), kMostNamesCompared); ++i) {
      const std::string& name = tensors[i].name;
      const bool within = name.find(pattern.text) != name.npos;
      const std::pair entry(within ? 0 : edit_distance(pattern.text, name), name);
      const auto place = std::lower_bound(pattern.nearest.begin(), pattern.nearest.end(), entry);
      if (place == pattern.nearest.end() || *place != entry) pattern.nearest.insert(place, entry);
      if (pattern.nearest.size() > kNamesShown) pattern.nearest.pop_back();
    }
  }
  size_t kept = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto excludes = [&](const std::string& glob) {
      return name_matches(glob, tensors[i].name);
    };
    if (!wanted[i] || std::any_of(exclude_.begin(), exclude_.end(), excludes)) continue;
    if (kept != i) tensors[kept] = std::move(tensors[i]);
    ++kept;
  }
  tensors.resize(kept);
}

void Selection::require_matches() const {
  for (const Pattern& pattern : include_) {
    if (pattern.matched) continue;
    std::vector<std::string> names;
    names.reserve(pattern.nearest.size());
    for (const auto& [distance, name] : pattern.nearest) names.push_back(quote(name));
    fail(ErrorKind::kUsage, "no tensor matches {}; {}", quote(pattern.text),
         names.empty() ? "the input has no tensors" : "did you mean " + join_choices(names) + "?");
  }
}

}  // namespace tensorctl
