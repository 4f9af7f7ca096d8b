// A model as its difference from another, and back, bit for bit. docs/versions.md has the rules.
#pragma once

#include <string>
#include <vector>

#include "tensorctl/model_output.h"

namespace tensorctl {

// The source's paths are the old model and the new one. The output is one .tensor file or stream.
void write_delta(const ModelSource& source, const ModelOutput& output, const Context& context = {});

// The source's paths are the old model, and then deltas, which apply in order and in one pass.
void apply_deltas(const ModelSource& source, ModelOutput output, const Context& context = {});

}  // namespace tensorctl
