// The two inputs of diff, with their tensors paired up.
#pragma once

#include "inputs.h"

namespace tensorctl::cmd {

// One of the two may be absent.
struct Pair {
  std::optional<Tensor> actual;
  std::optional<Tensor> expected;

  const std::string& name() const { return actual ? actual->name : expected.value().name; }
};

// Selected and sliced, and paired by name in natural order; two lone tensors whatever their names.
std::vector<Pair> load_pairs(const Arguments& arguments, Console& console);

}  // namespace tensorctl::cmd
