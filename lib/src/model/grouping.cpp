#include "tensorctl/grouping.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <unordered_map>

#include "core/fail.h"
#include "core/path_text.h"

namespace tensorctl {
namespace {

using Members = Grouping::Members;

// "bf16" as "bfloat16", for a dtype; anything else as it is.
std::string canonical(const std::string& value, GroupKey key) {
  try {
    return key == GroupKey::kDType ? parse_dtype(value).name() : value;
  } catch (const Error&) {
    return value;
  }
}

// Only letters, digits and underscores are kept, so no value can lead out of the folder.
std::string file_stem(const Grouping& grouping, const Members& members) {
  constexpr size_t kLongestValue = 40;
  std::string stem;
  for (const GroupKey key : grouping.keys) {
    std::string word;
    for (const char c : group_value(grouping.tensors[members[0]], key)) {
      if (c == ':' || c == '[' || c == ']') continue;
      word += std::isalnum(static_cast<unsigned char>(c)) != 0 ? c : c == ',' ? 'x' : '_';
    }
    word.erase(0, word.size() - std::min(word.size(), kLongestValue));
    stem += (stem.empty() ? "" : "-") + (word.empty() ? "scalar" : word);
  }
  return stem;
}

std::vector<Tensor> with_unique_names(std::vector<Tensor> tensors) {
  std::unordered_map<std::string, int> uses;
  for (const Tensor& tensor : tensors) ++uses[tensor.name];
  for (Tensor& tensor : tensors) {
    if (uses.at(tensor.name) > 1) tensor.name = tensor.origin().file + ":" + tensor.name;
  }
  return tensors;
}

TensorList match_companions(const std::vector<Tensor>& tensors, SideInput list) {
  if (list.has_glob) {
    if (list.bundle.tensors.size() == tensors.size())
      return {list.bundle.tensors.begin(), list.bundle.tensors.end()};
    throw Error(
        ErrorKind::kUsage,
        fmt::format("the glob picks {}, but the first list has {}; matched by position, the "
                    "lengths must agree",
                    counted(std::ssize(list.bundle.tensors), "tensor"), tensors.size()),
        list.path);
  }
  std::unordered_map<std::string_view, const Tensor*> by_name;
  for (const Tensor& tensor : list.bundle.tensors) by_name.emplace(tensor.name, &tensor);
  TensorList matched(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (const auto found = by_name.find(tensors[i].name); found != by_name.end()) {
      matched[i] = *found->second;
    }
  }
  if (std::any_of(matched.begin(), matched.end(),
                  [](const auto& entry) { return entry.has_value(); }))
    return matched;
  throw Error(
      ErrorKind::kUsage,
      fmt::format(
          "it has no name in common with the first list; to match by position, write '{}::GLOB'",
          list.path),
      list.path);
}

}  // namespace

Grouping group_model(ModelBatch parts, std::vector<GroupKey> keys) {
  Grouping grouping{.keys = std::move(keys)};
  std::vector<Bundle> rests;
  for (ModelPart& part : parts) {
    for (Tensor& tensor : std::exchange(part.bundle.tensors, {})) {
      grouping.tensors.push_back(std::move(tensor));
    }
    rests.push_back(std::move(part.bundle));
  }
  grouping.rest = merge(std::move(rests));
  grouping.groups = group_by(grouping.tensors, grouping.keys);
  return grouping;
}

std::string group_value(const Tensor& tensor, GroupKey key) {
  switch (key) {
    case GroupKey::kDevice:
      return to_string(tensor.device);
    case GroupKey::kDType:
      return tensor.dtype.name();
    case GroupKey::kLayout:
      return tensor.layout.tag();
    case GroupKey::kShape:
      return to_string(tensor.shape);
    case GroupKey::kHash:
      return tensor.origin().digest;
    case GroupKey::kFile:
      break;
  }
  return tensor.origin().file;
}

void add_companions(Grouping& grouping, SideInput list) {
  grouping.companions.push_back(match_companions(grouping.tensors, std::move(list)));
}

std::vector<Error> companion_faults(const Grouping& grouping) {
  std::vector<Error> faults;
  for (const TensorList& list : grouping.companions) {
    for (size_t i = 0; i < list.size(); ++i) {
      const Tensor& leader = grouping.tensors[i];
      const std::optional<Tensor>& companion = list[i];
      if (!companion || may_accompany(leader, *companion)) continue;
      faults.emplace_back(
          ErrorKind::kUsage,
          fmt::format("it is {} on {}, but '{}' of {} (index {}) is {} on {}; move it, or cast it",
                      companion->dtype.name(), to_string(companion->device), leader.name,
                      leader.origin().file, i, leader.dtype.name(), to_string(leader.device)),
          companion->origin().file, companion->name);
    }
  }
  return faults;
}

void keep_groups(Grouping& grouping, const std::vector<std::string>& values) {
  std::map<GroupKey, std::set<std::string>> wanted;
  for (const std::string& typed : values) {
    const auto key =
        std::find_if(grouping.keys.begin(), grouping.keys.end(), [&](GroupKey candidate) {
          const std::string value = canonical(typed, candidate);
          return std::any_of(grouping.groups.begin(), grouping.groups.end(),
                             [&](const Members& members) {
                               return group_value(grouping.tensors[members[0]], candidate) == value;
                             });
        });
    if (key == grouping.keys.end()) {
      fail(ErrorKind::kUsage,
           "no group has the value '{}'; run without `keep_groups()` to see them", typed);
    }
    wanted[*key].insert(canonical(typed, *key));
  }
  std::erase_if(grouping.groups, [&](const Members& members) {
    return std::any_of(wanted.begin(), wanted.end(), [&](const auto& entry) {
      return !entry.second.contains(group_value(grouping.tensors[members[0]], entry.first));
    });
  });
}

std::vector<std::pair<std::string, Bundle>> group_files(const Grouping& grouping,
                                                        const std::string& folder,
                                                        const std::string& format) {
  std::vector<std::pair<std::string, Bundle>> files;
  std::map<std::string, int> uses;
  const auto add = [&](const std::string& stem, std::vector<Tensor> tensors) {
    if (tensors.empty()) return;
    Bundle bundle = grouping.rest;
    bundle.tensors = with_unique_names(std::move(tensors));
    files.emplace_back(path_in(folder, path_for_format(stem, format)), std::move(bundle));
  };
  for (const Members& members : grouping.groups) {
    std::string stem = file_stem(grouping, members);
    if (const int earlier = uses[stem]++; earlier > 0) stem += fmt::format(".{}", earlier);
    std::vector<Tensor> tensors;
    for (const size_t i : members) tensors.push_back(grouping.tensors[i]);
    add(stem, std::move(tensors));
    for (size_t list = 0; list < grouping.companions.size(); ++list) {
      std::vector<Tensor> present;
      for (const size_t i : members) {
        if (const auto& companion = grouping.companions[list][i]) present.push_back(*companion);
      }
      add(fmt::format("{}.with{}", stem, list + 1), std::move(present));
    }
  }
  return files;
}

}  // namespace tensorctl
