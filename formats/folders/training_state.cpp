#include "folders/training_state.h"

#include <algorithm>
#include <set>

#include "common/word_lists.h"
#include "core/fail.h"
#include "core/strings.h"
#include "folders/shards.h"
#include "store/store.h"

namespace tensorctl {
namespace {

// "rng_state" for "rng_state_3".
std::string_view without_number(std::string_view word) {
  const size_t last = word.find_last_not_of("0123456789");
  if (last == word.npos || last + 1 == word.size()) return word;
  return word.substr(0, word[last] == '_' || word[last] == '-' ? last : last + 1);
}

// The names that transformers, diffusers and PEFT load.
bool is_loaded_name(const std::string& name) {
  const std::string_view stem = std::string_view(name).substr(0, name.find_first_of(".-"));
  return is_among(stem, "model pytorch_model diffusion_pytorch_model adapter_model") &&
         (name.ends_with(".safetensors") || name.ends_with(".bin"));
}

bool is_base_name(const std::string& name) {
  return is_loaded_name(name) && !name.starts_with("adapter_model");
}

bool is_twin_file(const std::string& name) {
  return name.starts_with("consolidated") || name.starts_with("pytorch_model_fsdp") ||
         name.ends_with(".onnx") || name.ends_with(".gguf");
}

void note_left_out(const std::string& folder, std::string_view what, std::vector<std::string> names,
                   const Context& context) {
  names.erase(std::unique(names.begin(), names.end()), names.end());
  if (!names.empty())
    note(context, "{}: left out as {}: {}; pass `ReadOptions::all_files` to include it", folder,
         what, first_of(names, 6));
}

// Removes the files that have a step in their path which `test` accepts, given the steps before it.
// Returns their paths up to that step.
template <typename Test>
std::vector<std::string> remove_files(const std::string& folder, std::vector<InputFile>& files,
                                      const Test& test) {
  std::vector<std::string> removed;
  std::vector<InputFile> kept;
  for (const InputFile& file : files) {
    std::string above;
    const std::vector<std::string_view> steps =
        split(std::string_view(file.path).substr(folder.size()), '/');
    const auto found = std::ranges::find_if(steps, [&](std::string_view step) {
      if (test(above, std::string(step), step.data() != steps.back().data())) return true;
      above += std::string(step) + "/";
      return false;
    });
    found == steps.end() ? kept.push_back(file) : removed.push_back(above + std::string(*found));
  }
  if (kept.empty()) return {};
  files = std::move(kept);
  return removed;
}

}  // namespace

bool names_training_state(std::string_view key) {
  return key.ends_with("_optimizer") || key.starts_with("optimizer") ||
         is_among(without_number(key),
                  "opt optim optim_state optim_state_dict lr_scheduler lr_schedulers rng rng_state "
                  "rng_states random_states callbacks loops dataloader train_state");
}

bool is_training_state_file(std::string_view name) {
  if (name.starts_with("optim_world_size_") || name.starts_with("extra_state_world_size_"))
    return true;
  if (is_among(name,
               "trainer_state.json fsdp_config.json latest latest_checkpointed_iteration.txt "
               "zero_to_fp32.py zero_to_torch.py"))
    return true;
  const size_t dot = std::min(name.find('.'), name.size());
  const std::string_view stem = without_number(name.substr(0, dot));
  if (dot == name.size())
    return stem == "optimizer";  // a diffusers pipeline has a folder "scheduler"
  return is_among(name.substr(dot), ".pt .pth .bin .pkl") &&
         is_among(stem,
                  "optimizer scheduler scaler rng_state training_args sampler dl_state_dict "
                  "random_states custom_checkpoint");
}

bool is_twin_folder(std::string_view name) {
  return is_among(without_number(name),
                  "checkpoint global_step pytorch_model_fsdp original onnx openvino sharded");
}

void keep_model_files(const std::string& folder, std::vector<InputFile>& files,
                      const Context& context) {
  const auto is_state = [](const std::string&, const std::string& name, bool) {
    return is_training_state_file(name);
  };
  note_left_out(folder, "training state", remove_files(folder, files, is_state), context);

  std::set<std::string> loadable;  // folders, relative to this one
  std::set<std::string> joined;
  for (const InputFile& file : files) {
    const std::string relative = file.path.substr(folder.size());
    if (file.join) joined.insert(relative);
    if (is_loaded_name(name_of(relative))) loadable.insert(folder_of(relative));
  }
  const bool is_pipeline = input_kind(folder + "model_index.json") == PathKind::kFile;
  const auto is_twin = [&](const std::string& above, const std::string& name, bool is_folder) {
    if (is_folder && name == "huggingface") return joined.contains(above);
    if (is_pipeline && above.empty() && !is_folder) return true;  // the pipeline in one file
    if (joined.contains(above) && is_loaded_name(name)) return true;
    return loadable.contains(above) && (is_folder ? is_twin_folder(name) : is_twin_file(name));
  };
  note_left_out(folder, "a second copy of the weights", remove_files(folder, files, is_twin),
                context);
}

bool is_side_weights(const std::string& folder, const std::string& name) {
  const std::string extension = name.substr(std::min(name.rfind('.'), name.size()));
  if (!is_among(extension, ".safetensors .pt .pth") && name != "adapter_model.bin") return false;
  if (is_base_name(name) || is_twin_file(name) || is_training_state_file(name) ||
      parse_shard_name(name))
    return false;
  return input_kind(folder + "config.json") == PathKind::kFile &&
         std::ranges::any_of(list_inputs(folder.empty() ? "./" : folder),
                             [](const FolderEntry& entry) { return is_base_name(entry.name); });
}

void require_one_model(const std::string& folder, std::vector<InputFile>& files,
                       const Context& context) {
  std::erase_if(files, [&](const InputFile& file) {
    if (!file.index.empty() || !is_side_weights(folder_of(file.path), name_of(file.path)))
      return false;
    note(context, "{} is no part of the model beside it, so it is copied as it is", file.path);
    return true;
  });
  const auto first_step = [&](const InputFile& file) {
    return std::string(split(std::string_view(file.path).substr(folder.size()), '/')[0]);
  };
  if (files.empty()) return;
  if (std::ranges::all_of(
          files, [&](const InputFile& file) { return is_training_state_file(first_step(file)); })) {
    fail(ErrorKind::kBadInput,
         "the folder has training state, such as {}, but no model's weights; copy those into it",
         first_step(files[0]));
  }
  std::vector<std::string> saves;
  for (const InputFile& file : files) {
    if (file.prefix.empty()) return;
    const bool is_save = file.join || first_step(file).starts_with("checkpoint-") ||
                         first_step(file).starts_with("global_step");
    if (is_save && (saves.empty() || saves.back() != file.prefix)) saves.push_back(file.prefix);
  }
  if (saves.empty()) return;
  fail(ErrorKind::kUsage,
       "the folder is no model, but has saves in subfolders ({}); name one of them, such as {}{}",
       first_of(saves, 6), folder, saves.back());
}

}  // namespace tensorctl
