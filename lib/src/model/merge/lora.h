// Adding adapters to a model's weights.
#pragma once

#include "model/merge/adapter.h"

namespace tensorctl {

// Whether it changes a head or an input embedding. Only the base tells whether those are tied.
bool may_untie(const Adapter& adapter);

struct AdaptedModel {
  // The new values by name, in float32 unless a replacement or a float64 has a say.
  std::map<std::string, Tensor> tensors;
  bool is_untied = false;
};

// The adapters apply in order, each with its weight. If they untie the model, the weights that it
// left to its loader are added to the batch.
AdaptedModel adapted_model(ModelBatch& batch, const std::vector<Adapter>& adapters,
                           const std::vector<double>& weights, const Context& context);

}  // namespace tensorctl
