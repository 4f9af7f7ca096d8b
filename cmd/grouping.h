// What the group command works out, before it is reported or written.
#pragma once

#include "inputs.h"
#include "options/side_input.h"
#include "tensorctl/select.h"

namespace tensorctl::cmd {

using Members = std::vector<size_t>;

struct Grouping {
  std::vector<Tensor> tensors;
  Bundle rest;  // all that the inputs hold but their tensors
  std::vector<GroupKey> keys;
  std::vector<Members> groups;
  std::vector<TensorList> companions;  // each as long as `tensors`

  std::int64_t bytes_of(const Members& members) const;
};

// In the order of GroupKey.
const std::vector<std::string>& key_names();
std::vector<GroupKey> parse_keys(const std::string& text);
const std::string& name_of(GroupKey key);
std::string value_of(const Tensor& tensor, GroupKey key);

// A --with list, matched by name; or by position, if it was typed with a glob.
TensorList match_companions(const std::vector<Tensor>& tensors, SideInput list);

// Keeps the groups that have, for each key that --only mentions, one of its values.
void keep_only(Grouping& grouping, const std::string& values);

// A file for each group, and for each of its companion lists.
std::vector<std::pair<std::string, Bundle>> files_for(const Grouping& grouping,
                                                      const std::string& folder,
                                                      const std::string& format);

}  // namespace tensorctl::cmd
