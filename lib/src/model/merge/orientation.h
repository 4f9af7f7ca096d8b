// Which weights are stored [in, out]. PEFT goes by each layer's class, which no file records: the
// fan_in_fan_out that it saves is only that of the last layer.
#pragma once

#include "model/merge/adapter.h"
#include "model/merge/base_model.h"

namespace tensorctl {

// For a PEFT adapter's module, and the base's weight. Throws if a square one could be either.
bool is_stored_transposed(const Adapter& adapter, const std::string& module, const Tensor& weight,
                          const BaseModel& base);

}  // namespace tensorctl
