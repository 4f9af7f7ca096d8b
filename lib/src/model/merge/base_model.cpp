#include "model/merge/base_model.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/strings.h"
#include "pipeline/derived.h"
#include "store/json_file.h"
#include "store/store.h"

namespace tensorctl {
namespace {

// Where the module of each of kohya's stems may lie: in a pipeline's folder, in a checkpoint of one
// file, or at the top of a component that is merged by itself.
constexpr auto kKohyaRoots = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"lora_unet_", "unet/ transformer/ model.diffusion_model. "},
    {"lora_te_", "text_encoder/ cond_stage_model.transformer. "},
    {"lora_te1_", "text_encoder/ conditioner.embedders.0.transformer. "},
    {"lora_te2_", "text_encoder_2/ "},
});

bool is_weight_of(std::string_view name, std::initializer_list<std::string_view> modules) {
  if (!name.ends_with(".weight")) return false;
  name.remove_suffix(7);
  return std::ranges::count(modules, name.substr(name.rfind('.') + 1)) > 0;
}

}  // namespace

bool is_head_name(std::string_view name) {
  return is_weight_of(name, {"lm_head", "embed_out", "proj_out", "vocab_projector"}) &&
         std::ranges::count(name, '.') <= 2;
}

bool is_embedding_name(std::string_view name) {
  return is_weight_of(name, {"embed_tokens", "wte", "word_embeddings", "shared", "embed_in"});
}

BaseModel::BaseModel(ModelBatch& batch, const Context& context) : context_(context) {
  for (ModelPart& part : batch) {
    for (const std::string& name : part.left_out) tensors_[name] = nullptr;
    for (Tensor& tensor : part.bundle.tensors) tensors_[tensor.name] = &tensor;
    if (!is_anonymous(part.file->path)) folder_ = folder_of(part.file->path);
  }
  int embeddings = 0;
  for (const auto& [name, tensor] : tensors_) {
    first_parts_.insert(name.substr(0, name.find('.') + 1));
    if (is_head_name(name)) head_ = name;
    if (is_embedding_name(name)) embedding_ = ++embeddings == 1 ? name : "";
  }
  if (head_.empty() && config_ties() != false) stands_for_head_ = embedding_;
}

// transformers saves a model with or without the attribute that holds its body.
std::string BaseModel::name_for(const std::string& peft_name) const {
  if (tensors_.contains(peft_name)) return peft_name;
  const std::string first = peft_name.substr(0, peft_name.find('.') + 1);
  if (first_parts_.contains(first)) return "";
  std::vector<std::string> found = {peft_name.substr(first.size())};
  for (const std::string& part : first_parts_) found.push_back(part + peft_name);
  std::erase_if(found, [&](const std::string& name) { return !tensors_.contains(name); });
  return found.size() == 1 ? found[0] : "";
}

std::string BaseModel::name_for_stem(const std::string& kohya_stem) {
  if (stems_.empty()) {
    for (const auto& [name, tensor] : tensors_) {
      if (!name.ends_with(".weight")) continue;
      for (const auto& [lead, roots] : kKohyaRoots) {
        for (const std::string_view root : split(roots, ' ')) {
          if (!name.starts_with(root) || name.size() < root.size() + 7) continue;
          std::string module = name.substr(root.size(), name.size() - root.size() - 7);
          std::ranges::replace(module, '.', '_');
          stems_.emplace(std::string(lead) + module, name);
        }
      }
    }
  }
  const auto [first, end] = stems_.equal_range(kohya_stem);
  if (first == end) return "";
  if (std::next(first) == end) return first->second;
  fail(ErrorKind::kUsage,
       "its stem fits both {} and {}; rename one with `ModelConversion::renames`",
       quote(first->second), quote(std::next(first)->second));
}

Tensor* BaseModel::tensor(const std::string& name) const { return tensors_.at(name); }

std::vector<std::string> BaseModel::tied_names(const std::string& name) const {
  const Tensor* own = tensor(name);
  if (own == nullptr) return {name};
  std::vector<std::string> names;
  const std::string& root = own->origin().alias_of ? *own->origin().alias_of : name;
  for (const auto& [other, found] : tensors_) {
    if (found == nullptr) continue;
    const std::optional<std::string>& alias = found->origin().alias_of;
    if ((alias ? *alias : other) == root) names.push_back(other);
  }
  if (names.size() > 1 || head_.empty() || embedding_.empty() ||
      (name != head_ && name != embedding_))
    return names;
  // Stored twice, the two are tied when they are loaded only if they are equal.
  const Tensor* other = tensor(name == head_ ? embedding_ : head_);
  if (other != nullptr && other->payload && own->payload && config_ties() != false &&
      same_bytes(context_, own->payload, other->payload))
    names.push_back(other->name);
  return names;
}

std::optional<bool> BaseModel::config_ties() const {
  const std::string path = folder_ + "config.json";
  if (input_kind(path) != PathKind::kFile) return {};
  return with_error_context(path, {}, [&]() -> std::optional<bool> {
    const JsonDocument config =
        parse_python_json(read_text_file(path), "the model's configuration");
    const std::optional<Json> ties = config.root().member("tie_word_embeddings");
    return ties ? std::optional(ties->dump() != "false") : std::nullopt;
  });
}

}  // namespace tensorctl
