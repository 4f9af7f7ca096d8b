// Adding adapters to a model's weights.
#pragma once

#include "model/merge/adapter.h"

namespace tensorctl {

// Whether it brings its own head or input embedding, so that the two are no longer tied.
bool unties(const Adapter& adapter);

// The adapters apply in order, each with its weight. Returns the new values, in float32 unless a
// replacement or a float64 has a say, by name. A head that is untied is added to the batch.
std::map<std::string, Tensor> adapted_tensors(ModelBatch& batch,
                                              const std::vector<Adapter>& adapters,
                                              const std::vector<double>& weights,
                                              const Context& context);

}  // namespace tensorctl
