#include "outputs/model_notes.h"

#include <algorithm>

#include "core/fail.h"
#include "core/json.h"
#include "core/strings.h"
#include "outputs/other_files.h"
#include "store/json_file.h"
#include "store/store.h"

namespace tensorctl {
namespace {

constexpr const char* kConfig = "config.json";

template <typename Test>
const Tensor* find_tensor(const ModelFolderPlan& plan, const Test& test) {
  for (const Shard& shard : plan.shards) {
    const auto found = std::find_if(shard.tensors.begin(), shard.tensors.end(), test);
    if (found != shard.tensors.end()) return &*found;
  }
  return nullptr;
}

void note_stale_config(const CopiedFile& copy, const ModelFolderPlan& plan,
                       const Context& context) {
  const auto has = [&](std::string_view dtype) {
    return find_tensor(plan, [&](const Tensor& t) { return t.dtype.name().starts_with(dtype); }) !=
           nullptr;
  };
  const JsonDocument config =
      parse_python_json(copy.content ? *copy.content : read_text_file(copy.from), kConfig);
  for (const std::string_view key : {"dtype", "torch_dtype"}) {
    const std::string_view dtype = config.root().member_text(key);
    if (dtype.find("float") == dtype.npos || has(dtype)) continue;
    note(context,
         "config.json says that its {} is {}, which no tensor has; edit it, or "
         "loaders may cast to that",
         key, dtype);
  }
  const std::optional<Json> quantization = config.root().find("quantization_config");
  const auto may_be_codes = [](const Tensor& tensor) {
    return tensor.shape.size() > 1 &&
           (tensor.dtype.bits() <= 8 ||
            (tensor.dtype.kind() != DTypeKind::kFloat && tensor.dtype.bits() <= 32));
  };
  if (quantization && quantization->size() > 0 && find_tensor(plan, may_be_codes) == nullptr) {
    note(context,
         "config.json has a quantization_config, though no tensor is "
         "quantized; remove that entry before loading");
  }
}

bool has_config(const ModelFolderPlan& plan, const Shard& shard) {
  const std::string folder = folder_of(shard.name);
  return std::ranges::any_of(plan.copies, [&](const CopiedFile& copy) {
    return copy.name == folder + kConfig || copy.name == folder + "adapter_config.json";
  });
}

void note_config(const ModelFolderPlan& plan, const ModelFolderOptions& options,
                 const Context& context) {
  for (const CopiedFile& copy : plan.copies) {
    if (copy.name != kConfig) continue;
    try {
      note_stale_config(copy, plan, context);
    } catch (const Error&) {
      // The file is only to be copied, whatever it holds.
    }
    return;
  }
  if (std::ranges::all_of(plan.shards, [&](const Shard& s) { return has_config(plan, s); })) return;
  if (options.config_from) {
    return note(context,
                "the output has no config.json, as {} has none; give "
                "`ModelFolderOptions::config_from` a folder that has one",
                public_name(*options.config_from));
  }
  for (const std::string& input : options.sources) {
    const std::string beside = folder_of(input) + kConfig;
    if (is_anonymous(input) || source_folder(input) || input_kind(beside) != PathKind::kFile) {
      continue;
    }
    return note(context,
                "{} is not copied, so the output has no config; name its folder as the input, or "
                "with `ModelFolderOptions::config_from`",
                beside);
  }
  note(context,
       "the output has no config.json, which from_pretrained needs; pass "
       "`ModelFolderOptions::config_from=MODEL_DIR` to take a model's config and tokenizer");
}

bool all_start_with(const ModelFolderPlan& plan, std::string_view prefix) {
  return find_tensor(plan, [&](const Tensor& t) { return !t.name.starts_with(prefix); }) == nullptr;
}

// Lightning follows its "state_dict." with the attribute that holds the model, which may have any
// name. The last two parts of a name, as in "fc.weight", are the model's own.
std::string with_shared_parts(const ModelFolderPlan& plan, std::string prefix,
                              const std::string& name) {
  for (size_t dot = name.find('.', prefix.size()); dot != name.npos;
       dot = name.find('.', dot + 1)) {
    const auto goes_deeper = [&](const Tensor& t) {
      return t.name.find('.', dot + 1) != name.npos;
    };
    if (!all_start_with(plan, name.substr(0, dot + 1)) || find_tensor(plan, goes_deeper) == nullptr)
      break;
    prefix = name.substr(0, dot + 1);
  }
  return prefix;
}

// transformers would give every weight random values, with only a warning.
void note_wrappers(const ModelFolderPlan& plan, const Context& context) {
  const Tensor* first = find_tensor(plan, [](const Tensor&) { return true; });
  if (first == nullptr) return;
  for (const std::string prefix :
       {"module.", "_orig_mod.", "state_dict.", "model_state_dict.", "model_state."}) {
    if (!all_start_with(plan, prefix)) continue;
    note(context,
         "every name starts with '{0}', which loaders do not expect; remove it with "
         "`prefix_rule()={0}`",
         prefix == "state_dict." ? with_shared_parts(plan, prefix, first->name) : prefix);
  }
}

void note_subfolders(const ModelFolderPlan& plan, const ModelFolderOptions& options,
                     const Context& context) {
  for (const std::string& input : options.sources) {
    const std::optional<std::string> folder = source_folder(input);
    if (!folder) continue;
    const Tensor* nested = find_tensor(plan, [&](const Tensor& tensor) {
      const std::string prefix = folder_of(tensor.name);
      return !prefix.empty() && tensor.origin().file.starts_with(*folder + prefix);
    });
    if (nested == nullptr) continue;
    note(context,
         "tensors from subfolders, such as {}, join the one model; leave them out with "
         "`ModelSource::exclude='*/*'`, or keep the tree with `ModelOutput::folder`",
         quote(nested->name));
  }
}

}  // namespace

void note_surprises(const ModelFolderPlan& plan, const ModelFolderOptions& options,
                    const Context& context) {
  note_config(plan, options, context);
  note_wrappers(plan, context);
  note_subfolders(plan, options, context);
  if (!options.max_shard_bytes) return;
  const auto is_too_large = [&](const Tensor& t) { return t.nbytes() > *options.max_shard_bytes; };
  if (const Tensor* large = find_tensor(plan, is_too_large)) {
    note(context, "a tensor is never split, so {} ({} bytes) has a shard past the limit of {}",
         quote(large->name), large->nbytes(), *options.max_shard_bytes);
  }
}

}  // namespace tensorctl
