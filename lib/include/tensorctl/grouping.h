// A model's tensors in groups, with the lists that accompany them, such as gradients.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "tensorctl/model.h"
#include "tensorctl/select.h"

namespace tensorctl {

struct Grouping {
  using Members = std::vector<std::size_t>;  // positions in `tensors`

  std::vector<Tensor> tensors;
  Bundle rest;  // all that the inputs hold but their tensors
  std::vector<GroupKey> keys;
  std::vector<Members> groups;
  std::vector<TensorList> companions;  // each as long as `tensors`
};

// Groups come as from group_by(), with no companions yet.
Grouping group_model(ModelBatch parts, std::vector<GroupKey> keys);

// "cuda:0", "float16", "[2,3]".
std::string group_value(const Tensor& tensor, GroupKey key);

// Matches the list by name; or by position, if it was named with a glob.
void add_companions(Grouping& grouping, SideInput list);

// An error for each companion that may_accompany() refuses.
std::vector<Error> companion_faults(const Grouping& grouping);

// Keeps the groups that have, for each key that any of the values belongs to, one of those values.
void keep_groups(Grouping& grouping, const std::vector<std::string>& values);

// For write_files(): a file for each group, and for each of its companion lists.
std::vector<std::pair<std::string, Bundle>> group_files(const Grouping& grouping,
                                                        const std::string& folder,
                                                        const std::string& format);

}  // namespace tensorctl
