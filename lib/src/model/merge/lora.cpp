#include "model/merge/lora.h"

#include <algorithm>

#include "core/fail.h"
#include "core/strings.h"
#include "model/merge/orientation.h"
#include "model/merge/ties.h"
#include "ops/compute/fuse.h"
#include "ops/compute/matmul.h"
#include "ops/compute/rearrange.h"
#include "ops/compute/reduce.h"
#include "pipeline/derived.h"

namespace tensorctl {
namespace {

// scale * up @ down, in the weight's own shape.
Term update_for(const Shape& shape, const AdapterLayer& layer, double scale, bool is_transposed) {
  const Shape& down = layer.down->shape;
  const int64_t out = layer.up->shape[0];
  const Term a = reshaped(term_of(*layer.down), {down[0], element_count(down) / down[0]});
  const Term b = reshaped(term_of(*layer.up), {out, down[0]}) * literal(scale);
  // A 1x1 convolution and a linear layer may stand for each other.
  const bool fits = is_transposed ? shape == Shape{a->shape[1], out}
                                  : shape.size() >= 2 && shape[0] == out && shape[1] == down[1] &&
                                        element_count(shape) == element_count({out, a->shape[1]});
  if (!fits) {
    fail(ErrorKind::kUsage,
         "the factors {} and {} do not fit the weight's shape {}; the adapter is for another "
         "model{}",
         to_string(layer.up->shape), to_string(down), to_string(shape),
         shape == Shape{a->shape[1], out} ? ", or its config needs fan_in_fan_out" : "");
  }
  return is_transposed ? matrix_product(transposed(a), transposed(b))
                       : reshaped(matrix_product(b, a), shape);
}

// DoRA: each output channel gets the length that the magnitude gives it. A kohya magnitude of
// [1, in] is for the input channels.
Term rescaled(const Term& weight, const Tensor& magnitude, bool is_transposed, bool is_kohya) {
  const Shape& shape = weight->shape;
  const bool by_input =
      is_kohya && magnitude.shape.size() > 1 && magnitude.shape[0] == 1 && magnitude.shape[1] > 1;
  const int64_t axis = is_transposed || by_input ? 1 : 0;
  if (element_count(magnitude.shape) != shape[axis]) {
    fail(ErrorKind::kBadInput, "the magnitude {} does not fit the weight's shape {}",
         to_string(magnitude.shape), to_string(shape));
  }
  Shape others;
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    if (i != axis) others.push_back(i);
  }
  const Term norms = reduced(Fold::kNorm, weight, others, true);
  return weight * (reshaped(term_of(magnitude), norms->shape) / norms);
}

// A strength scales all that a DoRA changes, as in ComfyUI, so that 0 gives the weight itself.
Term adapted_weight(const Term& weight, const AdapterLayer& layer, double strength,
                    bool is_transposed, bool is_kohya) {
  const double scale = layer.magnitude ? layer.scale : layer.scale * strength;
  Term sum = weight + update_for(weight->shape, layer, scale, is_transposed);
  if (!layer.magnitude) return sum;
  const Term full = rescaled(sum, *layer.magnitude, is_transposed, is_kohya);
  return strength == 1 ? full : weight + (full - weight) * literal(strength);
}

// As ensure_weight_tying leaves them, unless training moved them apart.
bool is_same_update(const AdapterLayer& embedding, const AdapterLayer& head,
                    const Context& context) {
  const auto mirrors = [&](const Tensor& a, const Tensor& b) {
    if (a.dtype != b.dtype || a.shape.size() != 2 || b.shape != Shape{a.shape[1], a.shape[0]})
      return false;
    return same_bytes(context, tensor_of(transposed(term_of(a))).payload, b.payload);
  };
  return embedding.is_embedding && !head.is_embedding && embedding.scale == head.scale &&
         !embedding.magnitude && !head.magnitude && mirrors(*embedding.down, *head.up) &&
         mirrors(*embedding.up, *head.down);
}

std::vector<std::string> peft_names_in(const Adapter& adapter) {
  std::vector<std::string> names;
  if (adapter.is_kohya) return names;
  for (const auto& [module, layer] : adapter.layers) names.push_back(module + ".weight");
  for (const Replacement& replacement : adapter.replacements) names.push_back(replacement.target);
  return names;
}

std::string head_named_by(const std::vector<Adapter>& adapters) {
  for (const Adapter& adapter : adapters) {
    for (const std::string& name : peft_names_in(adapter)) {
      if (is_head_name(name)) return name;
    }
  }
  return "";
}

// In training, a LoRA or an own copy acts on its one module, even if others share the weight. So
// each name has its own value here, where PEFT's merge_and_unload changes all of them.
class Adaptation {
 public:
  Adaptation(ModelBatch& batch, const std::string& peft_head, const Context& context)
      : base_(batch), ties_(base_, peft_head, context), context_(context) {}

  void replace(const Replacement& replacement) {
    with_error_context(replacement.tensor, [&] {
      const std::string name = base_name(replacement.target);
      const Tensor* stored = ties_.tensor(name);
      if (stored == nullptr) return;
      if (replacement.tensor.shape != stored->shape) {
        fail(ErrorKind::kUnsupported,
             "it is {}, but the base has {}; resize the base and its config first",
             to_string(replacement.tensor.shape), to_string(stored->shape));
      }
      const Term term = term_of(replacement.tensor);
      if (replacement.is_own_copy) return assign_alone(name, term);
      for (const std::string& tied : ties_.names_of(name)) values_[tied] = term;
    });
  }

  void add(const Adapter& adapter, double strength) {
    std::map<std::string, std::string> modules;  // by the name of their weight in the base
    for (const auto& entry : adapter.layers) {
      const std::string& module = entry.first;
      with_error_context(*entry.second.down, [&] {
        const std::string name = adapter.is_kohya ? found(base_.name_for_stem(module), module)
                                                  : base_name(module + ".weight");
        const auto [first, is_new] = modules.try_emplace(name, module);
        if (is_new) return;
        fail(ErrorKind::kUsage, "it and {} both fit {}; merge into the whole {}",
             quote(adapter.layers.at(first->second).down->name), quote(name),
             adapter.is_kohya ? "pipeline" : "model");
      });
    }
    for (const auto& entry : modules) {
      const std::string& name = entry.first;
      const std::string& module = entry.second;
      const AdapterLayer& layer = adapter.layers.at(module);
      with_error_context(*layer.down, [&] {
        if (ties_.tensor(name) != nullptr) add_layer(adapter, modules, name, strength);
        if (layer.bias) add_bias(base_name(module + ".bias"), *layer.bias, layer.scale * strength);
      });
    }
  }

  AdaptedModel finish(ModelBatch& batch) {
    std::vector<Tensor> added;
    for (const auto& [name, source] : ties_.implied()) {
      const Tensor* stored = base_.tensor(source);
      if (!is_untied_ || stored == nullptr) continue;
      values_[name] = current(name);
      added.emplace_back(*stored).name = name;
    }
    std::ranges::move(added, std::back_inserter(batch.back().bundle.tensors));
    AdaptedModel model{.is_untied = is_untied_};
    for (const auto& [name, term] : values_) model.tensors[name] = tensor_of(term);
    return model;
  }

 private:
  static std::string found(std::string name, const std::string& wanted) {
    if (!name.empty()) return name;
    fail(ErrorKind::kUsage,
         "the base has no weight for {}; the adapter is for another model, or its loader renames "
         "modules: then give the adapter the base's names with `ModelConversion::renames`",
         quote(wanted));
  }

  std::string base_name(const std::string& peft_name) const {
    const std::string name = base_.name_for(peft_name);
    return found(name.empty() ? ties_.implied_name_for(peft_name) : name, peft_name);
  }

  Term current(const std::string& name) const {
    const auto changed = values_.find(name);
    return changed != values_.end() ? changed->second : term_of(*ties_.tensor(name));
  }

  void assign_alone(const std::string& name, Term term) {
    is_untied_ = is_untied_ || ties_.is_untied_by(name);
    values_[name] = std::move(term);
  }

  // The embedding's layer, if the name is one of a tied pair that both get its update.
  const AdapterLayer* shared_layer(const Adapter& adapter,
                                   const std::map<std::string, std::string>& modules,
                                   const std::string& name) const {
    if (!may_be_tied(name)) return nullptr;
    std::vector<const AdapterLayer*> pair;
    for (const std::string& tied : ties_.names_of(name)) {
      if (!modules.contains(tied)) return nullptr;
      pair.push_back(&adapter.layers.at(modules.at(tied)));
    }
    if (pair.size() != 2) return nullptr;
    if (pair[1]->is_embedding) std::swap(pair[0], pair[1]);
    return is_same_update(*pair[0], *pair[1], context_) ? pair[0] : nullptr;
  }

  void add_layer(const Adapter& adapter, const std::map<std::string, std::string>& modules,
                 const std::string& name, double strength) {
    const std::string& module = modules.at(name);
    const AdapterLayer& layer = adapter.layers.at(module);
    if (adapter.is_kohya) {
      values_[name] = adapted_weight(current(name), layer, strength, false, true);
    } else if (const AdapterLayer* shared = shared_layer(adapter, modules, name)) {
      values_[name] = adapted_weight(current(name), *shared, strength, true, false);
    } else {
      const bool is_transposed = is_stored_transposed(adapter, module, *ties_.tensor(name), base_);
      assign_alone(name, adapted_weight(current(name), layer, strength, is_transposed, false));
    }
  }

  void add_bias(const std::string& name, const Tensor& bias, double scale) {
    const Tensor* stored = ties_.tensor(name);
    if (stored == nullptr) return;
    assign_alone(name, current(name) + reshaped(term_of(bias), stored->shape) * literal(scale));
  }

  BaseModel base_;
  Ties ties_;
  const Context& context_;
  std::map<std::string, Term> values_;
  bool is_untied_ = false;
};

}  // namespace

bool may_untie(const Adapter& adapter) {
  return std::ranges::any_of(peft_names_in(adapter), may_be_tied);
}

AdaptedModel adapted_model(ModelBatch& batch, const std::vector<Adapter>& adapters,
                           const std::vector<double>& weights, const Context& context) {
  Adaptation adaptation(batch, head_named_by(adapters), context);
  // A replacement that came later would wipe out the sums before it.
  for (const Adapter& adapter : adapters) {
    for (const Replacement& replacement : adapter.replacements) adaptation.replace(replacement);
  }
  std::map<std::string, const Tensor*> replacers;
  for (size_t i = 0; i < adapters.size(); ++i) {
    for (const Replacement& replacement : adapters[i].replacements) {
      const Tensor& tensor = replacement.tensor;
      const Tensor* earlier = std::exchange(replacers[replacement.target], &tensor);
      if (earlier == nullptr && weights[i] == 1) continue;
      note(context, "{} is taken whole from {}, {}", quote(replacement.target),
           tensor.origin().file,
           earlier != nullptr ? "the last adapter that has it" : "whatever its weight");
    }
    adaptation.add(adapters[i], weights[i]);
  }
  return adaptation.finish(batch);
}

}  // namespace tensorctl
