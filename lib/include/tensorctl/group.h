// Splitting lists of tensors by device and dtype, from their descriptions alone.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "tensorctl/tensor.h"

namespace tensorctl {

using TensorList = std::vector<std::optional<Tensor>>;

struct TensorGroup {
  Device device;
  DType dtype;
  std::vector<TensorList> lists;     // each list's members; an empty list stays empty
  std::vector<std::size_t> indices;  // their positions in the lists that were given
};

// Splits the first list by device and dtype, and the other lists (gradients, optimizer state) at
// the same positions, as PyTorch's _group_tensors_by_device_and_dtype does. Groups come in order of
// first appearance. The first list must have a tensor at every position, and each other list must
// be empty or as long; its absent entries keep their place, and the rest must pass may_accompany.
std::vector<TensorGroup> group_by_device_and_dtype(const std::vector<TensorList>& lists);

// A companion has the device and the dtype of its leader. Or, as an optimizer's `step` may, it is
// float32 or float64 on that device or on the CPU, or bfloat16 on that device.
bool may_accompany(const Tensor& leader, const Tensor& companion);

enum class GroupKey { kDevice, kDType, kLayout, kShape, kFile };

// The positions of the tensors that agree in every key. Groups come in order of first appearance,
// and members in input order.
std::vector<std::vector<std::size_t>> group_by(std::span<const Tensor> tensors,
                                               std::span<const GroupKey> keys);

}  // namespace tensorctl
