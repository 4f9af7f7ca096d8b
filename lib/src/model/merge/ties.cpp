#include "model/merge/ties.h"

#include <algorithm>

#include "core/fail.h"
#include "core/strings.h"
#include "pipeline/derived.h"
#include "store/json_file.h"
#include "store/store.h"

namespace tensorctl {
namespace {

bool is_weight_of(std::string_view name, std::initializer_list<std::string_view> modules) {
  if (!name.ends_with(".weight")) return false;
  name.remove_suffix(7);
  return std::ranges::count(modules, name.substr(name.rfind('.') + 1)) > 0;
}

bool is_embedding_name(std::string_view name) {
  return is_weight_of(name, {"embed_tokens", "wte", "word_embeddings", "shared", "embed_in",
                             "tok_embeddings", "tokens_embed"}) ||
         name == "backbone.embeddings.weight";
}

// Empty if the name has another ending.
std::string with_ending(const std::string& name, std::string_view from, std::string_view to) {
  return name.ends_with(from) ? name.substr(0, name.size() - from.size()).append(to) : "";
}

// BERT and its kin keep the bias of their decoder in the module around it.
bool is_outer_bias(const std::string& name) {
  return is_weight_of(with_ending(name, ".bias", ".weight"), {"predictions", "lm_head"});
}

bool is_head_bias(const std::string& name) {
  return is_outer_bias(name) || is_outer_bias(with_ending(name, ".decoder.bias", ".bias"));
}

const std::string& first_alias(const Tensor& tensor) {
  const std::optional<std::string>& alias = tensor.origin().alias_of;
  return alias ? *alias : tensor.name;
}

bool has_language_head(const std::string& architecture) {
  return architecture.empty() || architecture.find("LMHead") != architecture.npos ||
         architecture.ends_with("LM") || architecture.ends_with("Generation") ||
         architecture.ends_with("PreTraining") || architecture.ends_with("DoubleHeadsModel");
}

}  // namespace

bool is_head_name(std::string_view name) {
  return (is_weight_of(name, {"lm_head", "embed_out", "proj_out", "vocab_projector",
                              "output_projection", "generator_lm_head"}) &&
          std::ranges::count(name, '.') <= 2) ||
         name == "decoder.weight" ||
         is_outer_bias(with_ending(std::string(name), ".decoder.weight", ".bias"));
}

bool may_be_tied(const std::string& name) {
  return is_head_name(name) || is_embedding_name(name) || is_head_bias(name);
}

Ties::Ties(const BaseModel& base, const std::string& peft_head, const Context& context)
    : base_(base), context_(context) {
  for (const auto& [name, tensor] : base.tensors()) {
    if (is_head_name(name)) head_ = name;
    if (is_embedding_name(name)) embeddings_.push_back(name);
    if (is_weight_of(name, {"shared"})) embedding_ = name;
  }
  if (embeddings_.size() == 1) embedding_ = embeddings_[0];
  for (const char* stack : {"encoder.", "decoder."}) {
    const std::string prefix = with_ending(embedding_, "shared.weight", stack);
    const std::string name = prefix + "embed_tokens.weight";
    const auto first = base.tensors().lower_bound(prefix);
    if (!prefix.empty() && first != base.tensors().end() && first->first.starts_with(prefix) &&
        !base.has(name))
      implied_[name] = embedding_;
  }
  if (!embeddings_.empty()) read_config();
  if (head_.empty() && ties_head_ && !embedding_.empty()) imply_head(peft_head);
  const std::string& head = head_.empty() ? implied_head_ : head_;
  const std::string outer = with_ending(head, ".decoder.weight", ".bias");
  const std::string inner = with_ending(head, ".weight", ".bias");
  if (!outer.empty() && base.has(outer) && !base.has(inner)) implied_[inner] = outer;
}

void Ties::read_config() {
  const std::optional<std::string>& folder = base_.folder();
  if (!folder) return;
  const std::string path = *folder + "config.json";
  if (input_kind(path) != PathKind::kFile) return;
  with_error_context(path, {}, [&] {
    const JsonDocument config =
        parse_python_json(read_text_file(path), "the model's configuration");
    const std::optional<Json> ties = config.root().member("tie_word_embeddings");
    ties_head_ = !ties || ties->dump() != "false";
    states_output_scale_ = config.root().member("scale_decoder_outputs").has_value();
    if (const std::optional<Json> classes = config.root().member("architectures")) {
      classes->for_each_item("'architectures'",
                             [&](const Json& name) { architecture_ = name.string("a class"); });
    }
  });
}

void Ties::imply_head(const std::string& peft_head) {
  implied_head_ = peft_head.empty() ? usual_head() : peft_head;
  if (implied_head_ == "lm_head.weight" && embedding_.starts_with("language_model."))
    implied_head_ = "language_model.lm_head.weight";
  if (!implied_head_.empty()) implied_[implied_head_] = embedding_;
}

// Empty if the model has no head, or one whose name is not known.
std::string Ties::usual_head() const {
  for (const auto& [name, tensor] : base_.tensors()) {
    // Only the weight is tied, so a bias gives the head away. GPT-J's head has no decoder in it.
    if (is_outer_bias(name) && (name != "lm_head.bias" || base_.has("lm_head.dense.weight")))
      return with_ending(name, ".bias", ".decoder.weight");
    if (std::string weight = with_ending(name, ".bias", ".weight"); is_head_name(weight))
      return weight;
  }
  if (!has_language_head(architecture_) || architecture_.ends_with("MaskedLM") ||
      architecture_.ends_with("PreTraining"))
    return "";
  if (architecture_.starts_with("Whisper") || architecture_.starts_with("Moonshine"))
    return "proj_out.weight";
  if (architecture_.starts_with("BioGpt")) return "output_projection.weight";
  return is_weight_of(embedding_, {"embed_in"}) ? "embed_out.weight" : "lm_head.weight";
}

std::string Ties::implied_name_for(const std::string& peft_name) const {
  if (implied_.contains(peft_name)) return peft_name;
  if (is_head_name(peft_name)) return implied_head_;
  const std::string within_body = peft_name.substr(peft_name.find('.') + 1);
  return implied_.contains(within_body) ? within_body : "";
}

const Tensor* Ties::tensor(const std::string& name) const {
  const auto source = implied_.find(name);
  return base_.tensor(source != implied_.end() ? source->second : name);
}

std::set<std::string> Ties::names_of(const std::string& name) const {
  std::set<std::string> names = {name};
  const Tensor* own = tensor(name);
  if (own == nullptr) return names;
  // Stored twice, two weights are tied when they are loaded only if they are equal.
  const auto is_tied_if_equal = [&](const std::string& other) {
    return other == head_ ? ties_head_ : is_embedding_name(other);
  };
  for (const auto& [other, found] : base_.tensors()) {
    if (found == nullptr) continue;
    if (first_alias(*found) == first_alias(*own) ||
        (is_tied_if_equal(own->name) && is_tied_if_equal(other) && own->payload && found->payload &&
         same_bytes(context_, own->payload, found->payload)))
      names.insert(other);
  }
  for (const auto& [other, source] : implied_) {
    if (names.contains(source)) names.insert(other);
  }
  return names;
}

bool Ties::is_untied_by(const std::string& name) const {
  if (!may_be_tied(name)) return false;
  if (head_.empty() && implied_head_.empty() && ties_head_ && is_embedding_name(name)) {
    if (has_language_head(architecture_)) {
      fail(ErrorKind::kUnsupported,
           "it changes {}, and the base may tie a head to that which it does not store; save the "
           "base with its head and tie_word_embeddings false",
           quote(name));
    }
    note(context_, "the base stores no head, so one that a loader ties to {} changes with it",
         quote(name));
  }
  if (names_of(name).size() == 1) return false;
  const bool is_t5 = std::ranges::any_of(base_.tensors(), [](const auto& entry) {
    return entry.first.starts_with("decoder.") &&
           entry.first.ends_with(".relative_attention_bias.weight");
  });
  if (is_t5 && ties_head_ && !states_output_scale_) {
    fail(ErrorKind::kUnsupported,
         "it unties {}, but in this T5's config.json tie_word_embeddings also scales the output; "
         "load and save the base with transformers 5, which adds scale_decoder_outputs",
         quote(name));
  }
  return true;
}

}  // namespace tensorctl
