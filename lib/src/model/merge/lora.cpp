#include "model/merge/lora.h"

#include <algorithm>

#include "core/fail.h"
#include "core/strings.h"
#include "model/merge/base_model.h"
#include "ops/compute/fuse.h"
#include "ops/compute/matmul.h"
#include "ops/compute/rearrange.h"
#include "ops/compute/reduce.h"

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

class Adaptation {
 public:
  Adaptation(ModelBatch& batch, const Context& context)
      : base_(batch, context), context_(context) {}

  void replace(const Replacement& replacement) {
    with_error_context(replacement.tensor, [&] {
      const std::string name = stored_name(replacement.target);
      const Tensor* stored = base_.tensor(name);
      if (stored == nullptr) return;
      if (replacement.tensor.shape != stored->shape) {
        fail(ErrorKind::kUnsupported,
             "it is {}, but the base has {}; resize the base and its config first",
             to_string(replacement.tensor.shape), to_string(stored->shape));
      }
      const Term term = term_of(replacement.tensor);
      const bool is_head = is_head_name(replacement.target);
      if (!replacement.is_own_copy) {
        for (const std::string& tied : base_.tied_names(name)) assign(tied, term);
      } else if (name == base_.stands_for_head()) {
        new_head_ = *stored;
        if (is_head) head_name_ = replacement.target;
        head_ = is_head ? term : head_ ? head_ : current(name);
        if (!is_head) assign(name, term);
      } else {
        assign(name, term);
        untied_.insert(name);
      }
    });
  }

  void add(const Adapter& adapter, double weight) {
    std::map<std::string, const Tensor*> taken;
    for (const auto& entry : adapter.layers) {
      const std::string& module = entry.first;
      const AdapterLayer& layer = entry.second;
      with_error_context(*layer.down, [&] {
        const std::string name = adapter.is_kohya ? found(base_.name_for_stem(module), module)
                                                  : stored_name(module + ".weight");
        if (const auto [first, is_new] = taken.try_emplace(name, &*layer.down);
            !is_new && adapter.is_kohya) {
          fail(ErrorKind::kUsage, "it and {} both fit {}; merge into the whole pipeline",
               quote(first->second->name), quote(name));
        }
        if (base_.tensor(name) != nullptr) add_layer(adapter, module, name, layer.scale * weight);
        if (layer.bias) add_bias(stored_name(module + ".bias"), *layer.bias, layer.scale * weight);
      });
    }
  }

  std::map<std::string, Tensor> finish(ModelBatch& batch) {
    if (new_head_) {
      new_head_->name = head_name_;
      values_[head_name_] = head_;
      batch.back().bundle.tensors.push_back(*new_head_);
    }
    std::map<std::string, Tensor> tensors;
    for (const auto& [name, term] : values_) tensors[name] = tensor_of(term);
    return tensors;
  }

 private:
  static std::string found(std::string name, const std::string& wanted) {
    if (!name.empty()) return name;
    fail(ErrorKind::kUsage,
         "the base has no weight for {}; the adapter is for another model, or for other names",
         quote(wanted));
  }

  std::string stored_name(const std::string& peft_name) const {
    const std::string name = base_.name_for(peft_name);
    return found(name.empty() && is_head_name(peft_name) ? base_.stands_for_head() : name,
                 peft_name);
  }

  Term current(const std::string& name) const {
    const auto changed = values_.find(name);
    return changed != values_.end() ? changed->second : term_of(*base_.tensor(name));
  }

  void assign(const std::string& name, Term term) { values_[name] = std::move(term); }

  void add_layer(const Adapter& adapter, const std::string& module, const std::string& name,
                 double scale) {
    const AdapterLayer& layer = adapter.layers.at(module);
    const bool is_head = is_head_name(module + ".weight");
    const Shape& shape = base_.tensor(name)->shape;
    // PEFT saves one flag for all layers, and a head is [out, in] even in a model of Conv1D.
    const bool is_transposed =
        layer.is_embedding || (adapter.fan_in_fan_out && !is_head && shape.size() == 2);
    const auto adapted = [&](const Term& weight) {
      const Term sum = weight + update_for(shape, layer, scale, is_transposed);
      return layer.magnitude ? rescaled(sum, *layer.magnitude, is_transposed, adapter.is_kohya)
                             : sum;
    };
    if (is_head && new_head_) {
      head_ = adapted(head_);
      return;
    }
    const Term result = adapted(current(name));
    std::vector<std::string> names = {name};
    if (layer.is_embedding || is_head) names = base_.tied_names(name);
    if (std::ranges::any_of(names, [&](const std::string& n) { return untied_.contains(n); }))
      names = {name};
    for (const std::string& tied : names) assign(tied, result);
    if (names.size() > 1 || (name == base_.stands_for_head() && !new_head_))
      note(context_, "the head and the embedding are tied, so the adapter on {} changes both",
           quote(module));
  }

  void add_bias(const std::string& name, const Tensor& bias, double scale) {
    const Tensor* stored = base_.tensor(name);
    if (stored == nullptr) return;
    assign(name, current(name) + reshaped(term_of(bias), stored->shape) * literal(scale));
  }

  BaseModel base_;
  const Context& context_;
  std::map<std::string, Term> values_;
  std::set<std::string> untied_;
  // Where the base stores no head, and one is now needed.
  std::optional<Tensor> new_head_;
  std::string head_name_ = "lm_head.weight";
  Term head_;
};

}  // namespace

bool unties(const Adapter& adapter) {
  return std::ranges::any_of(adapter.replacements, [](const Replacement& replacement) {
    return replacement.is_own_copy &&
           (is_head_name(replacement.target) || is_embedding_name(replacement.target));
  });
}

std::map<std::string, Tensor> adapted_tensors(ModelBatch& batch,
                                              const std::vector<Adapter>& adapters,
                                              const std::vector<double>& weights,
                                              const Context& context) {
  Adaptation adaptation(batch, context);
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
