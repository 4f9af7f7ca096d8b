#include "tensorctl/select.h"

#include <array>
#include <compare>
#include <map>
#include <tuple>

#include "core/fail.h"

namespace tensorctl {
namespace {

std::strong_ordering compare(const Tensor& a, const Tensor& b, GroupKey key) {
  switch (key) {
    case GroupKey::kDevice:
      return std::tie(a.device.type, a.device.index) <=> std::tie(b.device.type, b.device.index);
    case GroupKey::kDType:
      return std::forward_as_tuple(a.dtype.bits(), a.dtype.block(), a.dtype.name()) <=>
             std::forward_as_tuple(b.dtype.bits(), b.dtype.block(), b.dtype.name());
    case GroupKey::kLayout:
      return a.layout.tag() <=> b.layout.tag();
    case GroupKey::kShape:
      return a.shape <=> b.shape;
    case GroupKey::kHash:
      return a.origin().digest <=> b.origin().digest;
    case GroupKey::kFile:
      break;
  }
  return a.origin().file <=> b.origin().file;
}

void check_lists(const std::vector<TensorList>& lists) {
  if (lists.empty()) fail(ErrorKind::kUsage, "there are no lists to group; give at least one");
  const TensorList& leaders = lists[0];
  if (leaders.empty()) fail(ErrorKind::kUsage, "list 0 is empty, but it decides the groups");
  for (size_t list = 0; list < lists.size(); ++list) {
    if (!lists[list].empty() && lists[list].size() != leaders.size()) {
      fail(ErrorKind::kUsage,
           "list {} has {} entries, but list 0 has {}; it must be as long, or empty", list,
           lists[list].size(), leaders.size());
    }
    for (size_t i = 0; i < lists[list].size(); ++i) {
      if (!leaders[i]) {
        fail(ErrorKind::kUsage, "entry {} of list 0 is absent, but that list decides the groups",
             i);
      }
      const std::optional<Tensor>& member = lists[list][i];
      if (!member || may_accompany(*leaders[i], *member)) continue;
      throw Error(
          ErrorKind::kUsage,
          fmt::format(
              "entry {} of list {} is {} on {}, but that of list 0 is {} on {}; move or cast it", i,
              list, member->dtype.name(), to_string(member->device), leaders[i]->dtype.name(),
              to_string(leaders[i]->device)),
          member->origin().file, member->name);
    }
  }
}

}  // namespace

bool may_accompany(const Tensor& leader, const Tensor& companion) {
  const std::string& dtype = companion.dtype.name();
  const bool is_wide_float = dtype == "float32" || dtype == "float64";
  if (companion.device != leader.device) return is_wide_float && companion.device.type == "cpu";
  return companion.dtype == leader.dtype || is_wide_float || dtype == "bfloat16";
}

std::vector<TensorGroup> group_by_device_and_dtype(const std::vector<TensorList>& lists) {
  check_lists(lists);
  std::vector<Tensor> leaders;
  for (const std::optional<Tensor>& leader : lists[0]) leaders.push_back(*leader);
  std::vector<TensorGroup> groups;
  for (std::vector<size_t>& indices :
       group_by(leaders, std::array{GroupKey::kDevice, GroupKey::kDType})) {
    TensorGroup group{leaders[indices[0]].device, leaders[indices[0]].dtype};
    for (const TensorList& list : lists) {
      TensorList& members = group.lists.emplace_back();
      for (size_t i = 0; !list.empty() && i < indices.size(); ++i) {
        members.push_back(list[indices[i]]);
      }
    }
    group.indices = std::move(indices);
    groups.push_back(std::move(group));
  }
  return groups;
}

std::vector<std::vector<size_t>> group_by(std::span<const Tensor> tensors,
                                          std::span<const GroupKey> keys) {
  const auto less = [keys](const Tensor* a, const Tensor* b) {
    for (const GroupKey key : keys) {
      if (const auto order = compare(*a, *b, key); std::is_neq(order)) return std::is_lt(order);
    }
    return false;
  };
  std::map<const Tensor*, size_t, decltype(less)> group_of(less);
  std::vector<std::vector<size_t>> groups;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto [entry, is_new] = group_of.try_emplace(&tensors[i], groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(i);
  }
  return groups;
}

}  // namespace tensorctl
