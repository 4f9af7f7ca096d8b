// Where a value lies within a checkpoint.
#pragma once

#include "torch/tree.h"

namespace tensorctl {

struct TreePlace {
  std::optional<std::string> path;  // empty at the root
  size_t depth = 0;
  bool keeps_plain_values = true;  // not within a module, whose attributes are just its workings

  bool is_training_state = false;
  Slot slot;
  bool in_compound = false;  // within one tensor that is made of others, which has the slot

  TreePlace deeper() const {
    TreePlace place = *this;
    ++place.depth;
    return place;
  }
  TreePlace child(std::string_view key) const {
    TreePlace place = deeper();
    place.path = path ? *path + "." + std::string(key) : std::string(key);
    return place;
  }
  TreePlace item(std::string_view key, Value container, size_t index) const {
    return child(key).within(container, index);
  }
  TreePlace within(Value container, size_t index) const {
    TreePlace place = *this;
    if (!in_compound) place.slot = {container.id(), index};
    return place;
  }
  TreePlace quiet() const {
    TreePlace place = deeper();
    place.keeps_plain_values = false;
    return place;
  }
  TreePlace compound() const {
    TreePlace place = *this;
    place.in_compound = true;
    return place;
  }
};

}  // namespace tensorctl
