// Which files a model folder has, and which tensors go in each shard.
#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "core/fail.h"
#include "core/path_text.h"
#include "folders/shards.h"
#include "outputs/index_writer.h"
#include "outputs/model_config.h"
#include "outputs/other_files.h"
#include "tensorctl/files.h"

namespace tensorctl {
namespace {

// The rule is huggingface_hub's, so that both give the same files. Shards fill in order. A tensor
// that is too large for any gets its own, which is numbered before the one being filled.
std::vector<Shard> split_into_shards(std::vector<Tensor> tensors, int64_t limit) {
  std::vector<Shard> shards;
  size_t first = 0;  // of the shard being filled
  const auto close_before = [&](size_t end) {
    Shard filled;
    filled.tensors.reserve(end - first);
    for (; first < end; ++first) {
      Shard& shard = tensors[first].nbytes() > limit ? shards.emplace_back() : filled;
      shard.tensors.push_back(std::move(tensors[first]));
    }
    if (!filled.tensors.empty()) shards.push_back(std::move(filled));
  };
  int64_t room = limit;
  bool all_fit = true;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const int64_t size = tensors[i].nbytes();
    all_fit = all_fit && size <= room;
    if (size > limit) continue;
    if (size > room) {
      close_before(i);
      room = limit;
    }
    room -= size;
  }
  if (all_fit) {
    shards.emplace_back().tensors = std::move(tensors);
  } else {
    close_before(tensors.size());
  }
  return shards;
}

// The subfolder, with its slash, of the model that the tensor belongs to: one that has a config of
// its own, as the parts of a diffusers pipeline have. Empty for the top.
std::string component_of(const Tensor& tensor, const std::set<std::string>& configs) {
  const std::string prefix = folder_of(tensor.name);
  const bool is_from_there = folder_of(tensor.origin().file).ends_with(prefix);
  return is_from_there && configs.contains(prefix) ? prefix : "";
}

// By component. The names lose its prefix.
std::map<std::string, std::vector<Tensor>> split_into_components(
    std::vector<Tensor> tensors, const std::set<std::string>& configs) {
  std::map<std::string, std::vector<Tensor>> components;
  const auto is_at_top = [&](const Tensor& t) { return component_of(t, configs).empty(); };
  if (std::ranges::all_of(tensors, is_at_top)) {
    components[""] = std::move(tensors);
    return components;
  }
  for (Tensor& tensor : tensors) {
    const std::string prefix = component_of(tensor, configs);
    tensor.name.erase(0, prefix.size());
    components[prefix].push_back(std::move(tensor));
  }
  return components;
}

// A stem that a loader looks for is kept.
std::string stem_for(const std::vector<Tensor>& tensors) {
  for (const char* stem : {"adapter_model", "diffusion_pytorch_model", "pytorch_lora_weights"}) {
    const auto has_stem = [&](const Tensor& tensor) {
      return name_of(tensor.origin().file).starts_with(stem);
    };
    if (!tensors.empty() && std::ranges::all_of(tensors, has_stem)) return stem;
  }
  return "model";
}

void plan_component(const std::string& prefix, std::vector<Tensor> tensors, int64_t limit,
                    ModelFolderPlan& plan) {
  const std::string stem = stem_for(tensors);
  std::vector<Shard> shards = split_into_shards(std::move(tensors), limit);
  if (shards.size() > 1 && stem != "model" && stem != "diffusion_pytorch_model") {
    fail(ErrorKind::kUsage,
         "an adapter is loaded only from one file, {}.safetensors; allow larger shards", stem);
  }
  const ShardName name{.before = stem, .count = std::ssize(shards), .after = ".safetensors"};
  int64_t number = 0;
  for (Shard& shard : shards)
    shard.name = shards.size() == 1 ? stem + name.after : name.with_number(++number);
  const std::string index = prefix + stem + ".safetensors.index.json";
  if (shards.size() > 1 && prefix.empty()) plan.index = index;
  if (shards.size() > 1 && !prefix.empty()) plan.copies.push_back({index, "", index_text(shards)});
  for (Shard& shard : shards)
    plan.shards.push_back({prefix + shard.name, std::move(shard.tensors)});
}

}  // namespace

ModelFolderPlan plan_model_folder(std::vector<Tensor> tensors, const ModelFolderOptions& options,
                                  const Context& context) {
  const int64_t limit = options.max_shard_bytes.value_or(std::numeric_limits<int64_t>::max());
  if (limit < 1) fail(ErrorKind::kUsage, "a shard must have room for 1 byte, not {}", limit);
  ModelFolderPlan plan;
  plan.copies = other_files(options, tensors, context);
  std::set<std::string> configs;
  for (const CopiedFile& copy : plan.copies) {
    if (name_of(copy.name) == "config.json" || name_of(copy.name) == "adapter_config.json")
      configs.insert(folder_of(copy.name));
  }
  for (auto& [prefix, members] : split_into_components(std::move(tensors), configs)) {
    follow_weights(prefix, members, options, plan.copies, context);
    plan_component(prefix, std::move(members), limit, plan);
  }
  return plan;
}

ModelFolderPlan share_of(ModelFolderPlan plan, const Share& share) {
  if (share.number < 1 || share.number > share.count) {
    fail(ErrorKind::kUsage, "there is no part {} of {}; parts are counted from 1", share.number,
         share.count);
  }
  ModelFolderPlan own;
  for (int64_t i = 0; i < std::ssize(plan.shards); ++i) {
    if (i % share.count == share.number - 1) own.shards.push_back(std::move(plan.shards[i]));
  }
  if (share.number == 1) {
    own.index = std::move(plan.index);
    own.copies = std::move(plan.copies);
  }
  return own;
}

}  // namespace tensorctl
