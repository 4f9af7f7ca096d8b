// A LoRA adapter, as PEFT or kohya saves it.
#pragma once

#include <map>
#include <optional>

#include "tensorctl/model.h"

namespace tensorctl {

// The weight, taken as [out, in], gains scale * up @ down.
struct AdapterLayer {
  std::optional<Tensor> down;       // A, [rank, in, ...]
  std::optional<Tensor> up;         // B, [out, rank, 1 ...]
  std::optional<Tensor> bias;       // the module's bias gains scale times this
  std::optional<Tensor> magnitude;  // DoRA's
  std::optional<Tensor> alpha;      // kohya's
  bool is_embedding = false;
  double scale = 1;
};

// A tensor that takes the place of the base's.
struct Replacement {
  Tensor tensor;
  std::string target;
  bool is_own_copy = false;  // from modules_to_save, so it is tied to nothing
};

struct Adapter {
  bool is_kohya = false;
  bool fan_in_fan_out = false;
  std::map<std::string, AdapterLayer> layers;  // by module, or by kohya's stem
  std::vector<Replacement> replacements;
};

// Throws, naming it, for any key or setting that it does not understand.
Adapter load_adapter(const std::string& path, const Context& context);

}  // namespace tensorctl
