// Two models, with their tensors paired up for compare().
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tensorctl/model.h"

namespace tensorctl {

// One of the two may be absent.
struct TensorPair {
  std::optional<Tensor> actual;
  std::optional<Tensor> expected;
  // Its place in the expected model. Those that it lacks come after all.
  std::size_t file_order = 0;

  const std::string& name() const { return actual ? actual->name : expected.value().name; }
};

// In natural order. Two lone tensors are a pair whatever their names.
std::vector<TensorPair> pair_by_name(std::vector<Tensor> actual, std::vector<Tensor> expected);

// The source has two paths, each as for load_side_input(), and its other settings apply to both.
// But ModelSource::read is often meant for one side, such as a device's raw output against an npy,
// so a file that it does not fit is read without it.
std::vector<TensorPair> load_pairs(const ModelSource& source, const Context& context = {});

struct PairingOptions {
  // How the actual tensors lie, for the logical shapes of the expected ones.
  std::optional<LayoutName> from;
};

// The same. In both, raw data takes what is not said of its shape and dtype from its partner.
std::vector<TensorPair> load_pairs_with(const ModelSource& source, const PairingOptions& options,
                                        const Context& context = {});

// The same pairs, some shards at a time, so that memory is bounded for any number of tensors whose
// order is alike on both sides. Each batch is in natural order. ModelSource::dequantize needs all
// the shards at once, and gives one batch.
void for_each_pair_batch(const ModelSource& source, const PairingOptions& options,
                         const std::function<void(std::vector<TensorPair>& pairs)>& visit,
                         const Context& context = {});

}  // namespace tensorctl
