#include "model/merge/orientation.h"

#include <algorithm>

#include "core/fail.h"
#include "core/module_names.h"
#include "core/strings.h"
#include "model/merge/ties.h"

namespace tensorctl {
namespace {

// The only names that transformers gives a Conv1D. GPT-BigCode and others give them to a Linear.
bool has_conv1d_name(const std::string& module) {
  const std::string last = module.substr(module.rfind('.') + 1);
  return last == "c_attn" || last == "q_attn" || last == "c_proj" || last == "c_fc";
}

// A block's c_attn has more outputs than inputs, so its shape tells for the whole block.
std::string fused_attention_near(const std::string& weight, const BaseModel& base) {
  const std::string parent = parent_module(parent_module(weight));
  for (const std::string& name :
       {parent + ".c_attn.weight", parent_module(parent) + ".attn.c_attn.weight"}) {
    if (base.has(name)) return name;
  }
  return "";
}

bool adapts_only_conv1d_names(const Adapter& adapter) {
  return std::ranges::all_of(adapter.layers, [](const auto& entry) {
    return entry.second.is_embedding || has_conv1d_name(entry.first);
  });
}

void refuse_if_some_are_linear(const Adapter& adapter, const BaseModel& base) {
  for (const auto& [module, layer] : adapter.layers) {
    const std::string name = base.name_for(module + ".weight");
    if (name.empty() || layer.is_embedding || is_head_name(name)) continue;
    const Tensor* weight = base.tensor(name);
    const Shape linear = {layer.up->shape[0], layer.down->shape[1]};
    if (weight == nullptr || weight->shape != linear || linear[0] == linear[1]) continue;
    fail(ErrorKind::kUnsupported,
         "its weight is square, and may be transposed or not: fan_in_fan_out is true, but {} is "
         "not transposed; set that to false if no layer is a Conv1D, or else merge with PEFT",
         quote(name));
  }
}

}  // namespace

bool is_stored_transposed(const Adapter& adapter, const std::string& module, const Tensor& weight,
                          const BaseModel& base) {
  const AdapterLayer& layer = adapter.layers.at(module);
  const Shape& shape = weight.shape;
  if (layer.is_embedding) return true;
  if (shape.size() != 2 || is_head_name(module + ".weight")) return false;
  const bool is_named_so = has_conv1d_name(module);
  if (!is_named_so && !adapter.fan_in_fan_out) return false;
  if (shape[0] != shape[1]) return shape[0] != layer.up->shape[0];
  if (!is_named_so) {
    // One of those layers set the flag.
    if (std::ranges::any_of(adapter.layers,
                            [](const auto& entry) { return has_conv1d_name(entry.first); }))
      return false;
  } else if (const std::string name = fused_attention_near(weight.name, base); !name.empty()) {
    const Tensor* fused = base.tensor(name);
    if (fused != nullptr && fused->shape.size() == 2) return fused->shape[0] < fused->shape[1];
    if (!adapts_only_conv1d_names(adapter)) {
      fail(ErrorKind::kUsage,
           "its weight is square, and only {} tells whether it is transposed; select that too",
           quote(name));
    }
  }
  if (adapter.fan_in_fan_out) refuse_if_some_are_linear(adapter, base);
  return adapter.fan_in_fan_out;
}

}  // namespace tensorctl
