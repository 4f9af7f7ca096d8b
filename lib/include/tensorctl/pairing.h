// Two models, with their tensors paired up for compare().
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tensorctl/model.h"

namespace tensorctl {

// One of the two may be absent.
struct TensorPair {
  std::optional<Tensor> actual;
  std::optional<Tensor> expected;

  const std::string& name() const { return actual ? actual->name : expected.value().name; }
};

// In natural order. Two lone tensors are a pair whatever their names.
std::vector<TensorPair> pair_by_name(std::vector<Tensor> actual, std::vector<Tensor> expected);

// The source has two paths, each as for load_side_input(), and its other settings apply to both.
// But ModelSource::read is often meant for one side, such as a device's raw output against an npy,
// so a file that it does not fit is read without it.
std::vector<TensorPair> load_pairs(const ModelSource& source, const Context& context = {});

}  // namespace tensorctl
