#include "grouping.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>
#include <set>
#include <unordered_map>

#include "report/report.h"

namespace tensorctl::cmd {
namespace {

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
    for (const char c : value_of(grouping.tensors[members[0]], key)) {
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

}  // namespace

std::int64_t Grouping::bytes_of(const Members& members) const {
  std::int64_t bytes = 0;
  for (const size_t i : members) bytes = saturating_add(bytes, tensors[i].nbytes());
  return bytes;
}

const std::vector<std::string>& key_names() {
  static const std::vector<std::string> names = {"device", "dtype", "layout", "shape", "file"};
  return names;
}

std::vector<GroupKey> parse_keys(const std::string& text) {
  std::vector<GroupKey> keys;
  for (const std::string& name : split_commas(text)) {
    const auto key = static_cast<GroupKey>(choose("--by", name, key_names()));
    if (std::find(keys.begin(), keys.end(), key) == keys.end()) keys.push_back(key);
  }
  return keys;
}

const std::string& name_of(GroupKey key) { return key_names().at(static_cast<size_t>(key)); }

std::string value_of(const Tensor& tensor, GroupKey key) {
  switch (key) {
    case GroupKey::kDevice:
      return to_string(tensor.device);
    case GroupKey::kDType:
      return tensor.dtype.name();
    case GroupKey::kLayout:
      return tensor.layout.tag();
    case GroupKey::kShape:
      return to_string(tensor.shape);
    case GroupKey::kFile:
      break;
  }
  return tensor.origin().file;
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

void keep_only(Grouping& grouping, const std::string& values) {
  std::map<GroupKey, std::set<std::string>> wanted;
  for (const std::string& typed : split_commas(values)) {
    const auto key =
        std::find_if(grouping.keys.begin(), grouping.keys.end(), [&](GroupKey candidate) {
          const std::string value = canonical(typed, candidate);
          return std::any_of(grouping.groups.begin(), grouping.groups.end(),
                             [&](const Members& members) {
                               return value_of(grouping.tensors[members[0]], candidate) == value;
                             });
        });
    if (key == grouping.keys.end()) {
      fail_usage(fmt::format("no group has the value '{}'; run without --only to see them", typed));
    }
    wanted[*key].insert(canonical(typed, *key));
  }
  std::erase_if(grouping.groups, [&](const Members& members) {
    return std::any_of(wanted.begin(), wanted.end(), [&](const auto& entry) {
      return !entry.second.contains(value_of(grouping.tensors[members[0]], entry.first));
    });
  });
}

std::vector<std::pair<std::string, Bundle>> files_for(const Grouping& grouping,
                                                      const std::string& folder,
                                                      const std::string& format) {
  std::vector<std::pair<std::string, Bundle>> files;
  std::map<std::string, int> uses;
  const auto add = [&](const std::string& stem, std::vector<Tensor> tensors) {
    if (tensors.empty()) return;
    Bundle bundle = grouping.rest;
    bundle.tensors = with_unique_names(std::move(tensors));
    files.emplace_back((std::filesystem::path(folder) / path_for_format(stem, format)).string(),
                       std::move(bundle));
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

}  // namespace tensorctl::cmd
