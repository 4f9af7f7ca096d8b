// Merging adapters into a model, and models with each other. docs/merging.md has the formulas.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tensorctl/model_output.h"

namespace tensorctl {

enum class MergeMethod { kLinear, kSlerp, kTaskArithmetic, kTies };

struct ModelMerge {
  // LoRA or DoRA adapters, from PEFT or kohya, to add to the source. Without any, each of the
  // source's paths is a model, and the next three say how they are merged.
  std::vector<std::string> adapters;
  std::optional<MergeMethod> method;  // linear by default
  std::optional<std::string> base;    // for task arithmetic and TIES
  std::optional<double> density;      // for TIES; 0.5 by default

  std::vector<double> weights;    // for each adapter or model; 1 by default
  std::vector<std::string> keep;  // patterns of names that come unchanged from the first model
  std::optional<DType> dtype;     // of the floats; by default each keeps the first model's
  Overflow overflow = Overflow::kError;
};

void merge_models(const ModelSource& source, const ModelMerge& settings, ModelOutput output,
                  const Context& context = {});

}  // namespace tensorctl
