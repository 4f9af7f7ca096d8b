#include "model/merge/base_model.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/path_text.h"
#include "core/strings.h"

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

// transformers moves parts of a vision-language model as it loads one, and PEFT saves the names in
// memory. Which of a pair is in which file depends on the versions that wrote them.
constexpr auto kMovedPrefixes = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"model.language_model.", "language_model.model."},
    {"model.language_model.", "model."},
    {"language_model.", "language_model.model."},
    {"lm_head.", "language_model.lm_head."},
    {"model.visual.", "visual."},
    {"model.multi_modal_projector.", "multi_modal_projector."},
    {"model.vision_tower.", "vision_tower."},
    {"model.vision_tower.", "vision_tower.vision_model."},
    {"model.vision_tower.", "model.vision_tower.vision_model."},
    {"model.vision_tower.vision_model.", "vision_tower."},
    {"vision_tower.", "vision_tower.vision_model."},
});

std::set<std::string> moved_names(const std::string& name) {
  std::set<std::string> names;
  for (const auto& [loaded, saved] : kMovedPrefixes) {
    if (name.starts_with(loaded)) names.insert(std::string(saved) + name.substr(loaded.size()));
    if (name.starts_with(saved)) names.insert(std::string(loaded) + name.substr(saved.size()));
  }
  return names;
}

}  // namespace

BaseModel::BaseModel(ModelBatch& batch) {
  for (ModelPart& part : batch) {
    for (const std::string& name : part.left_out) tensors_[name] = nullptr;
    for (Tensor& tensor : part.bundle.tensors) tensors_[tensor.name] = &tensor;
    if (!is_anonymous(part.file->path)) folder_ = folder_of(part.file->path);
  }
  for (const auto& [name, tensor] : tensors_)
    first_parts_.insert(name.substr(0, name.find('.') + 1));
}

std::string BaseModel::name_for(const std::string& peft_name) const {
  if (has(peft_name)) return peft_name;
  std::set<std::string> found = moved_names(peft_name);
  // transformers saves a model with or without the attribute that holds its body.
  if (const std::string first = peft_name.substr(0, peft_name.find('.') + 1);
      !first_parts_.contains(first)) {
    found.insert(peft_name.substr(first.size()));
    for (const std::string& part : first_parts_) found.insert(part + peft_name);
  }
  std::erase_if(found, [&](const std::string& name) { return !has(name); });
  return found.size() == 1 ? *found.begin() : "";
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

}  // namespace tensorctl
