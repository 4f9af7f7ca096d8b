// Numbers are folded from the last in a name to the first, so experts fold before their layers.
#include <algorithm>
#include <map>
#include <utility>

#include "core/fail.h"
#include "core/strings.h"
#include "tensorctl/select.h"

namespace tensorctl {
namespace {

constexpr size_t kMostFoldedNumbers = 4;

struct NumberInName {
  size_t begin = 0;
  size_t end = 0;
  uint32_t value = 0;
};

// Only a whole part counts, or the end of one after an underscore: not the 1 of fc1.
std::optional<NumberInName> number_in(std::string_view name, size_t ordinal) {
  for (size_t begin = 0; begin < name.size(); ++begin) {
    if (name[begin] == '{') return {};
    if (begin > 0 && std::string_view("./_").find(name[begin - 1]) == name.npos) continue;
    NumberInName number{begin, std::min(name.find_first_of("./", begin), name.size())};
    const std::string_view digits = name.substr(begin, number.end - begin);
    if (reads_as(digits, number.value) && digits == std::to_string(number.value) && ordinal-- == 0)
      return number;
  }
  return {};
}

using NumberedNames = std::vector<std::pair<NumberInName, FoldedName>>;

void fold_runs(NumberedNames& set, std::vector<FoldedName>& folded) {
  std::ranges::stable_sort(set, {}, [](const auto& entry) { return entry.first.value; });
  const auto value = [&](size_t i) { return set[i].first.value; };
  for (size_t first = 0, end = 0; first < set.size(); first = end) {
    end = first + 1;
    const uint32_t step = end < set.size() ? value(end) - value(first) : 0;
    while (step > 0 && end < set.size() && value(end) - value(end - 1) == step) ++end;
    if (step > 1 && end - first < 3) end = first + 1;
    FoldedName& run = folded.emplace_back(std::move(set[first].second));
    if (end - first == 1) continue;
    for (size_t i = first + 1; i < end; ++i)
      run.members.insert(run.members.end(), set[i].second.members.begin(),
                         set[i].second.members.end());
    const NumberInName& place = set[first].first;
    run.name.replace(place.begin, place.end - place.begin,
                     fmt::format("{{{}..{}{}}}", value(first), value(end - 1),
                                 step > 1 ? fmt::format("..{}", step) : ""));
  }
}

}  // namespace

std::vector<FoldedName> fold_names(std::span<const std::string> names,
                                   std::span<const std::string> keys) {
  std::vector<FoldedName> folded;
  folded.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i) folded.push_back({names[i], {i}});
  for (size_t ordinal = kMostFoldedNumbers; ordinal-- > 0;) {
    std::map<std::tuple<std::string, std::string, std::string_view>, NumberedNames> sets;
    for (FoldedName& entry : std::exchange(folded, {})) {
      if (const std::optional<NumberInName> number = number_in(entry.name, ordinal)) {
        auto& set = sets[{entry.name.substr(0, number->begin), entry.name.substr(number->end),
                          keys[entry.members[0]]}];
        set.emplace_back(*number, std::move(entry));
      } else {
        folded.push_back(std::move(entry));
      }
    }
    for (auto& [key, set] : sets) fold_runs(set, folded);
  }
  std::ranges::sort(folded, {}, [](const FoldedName& entry) { return entry.members[0]; });
  return folded;
}

std::string_view name_prefix(std::string_view name, int64_t depth) {
  size_t end = 0;
  for (int64_t i = 0; i < depth && end != name.npos; ++i) end = name.find_first_of("./", end + 1);
  return name.substr(0, end);
}

}  // namespace tensorctl
