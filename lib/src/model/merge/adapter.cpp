#include "model/merge/adapter.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/strings.h"
#include "store/json_file.h"
#include "store/store.h"
#include "tensorctl/select.h"

namespace tensorctl {
namespace {

constexpr std::string_view kPeftPrefix = "base_model.model.";

struct AdapterKey {
  std::string_view suffix;
  std::optional<Tensor> AdapterLayer::*part;
  bool is_kohya = false;
  bool is_embedding = false;
};

constexpr auto kAdapterKeys = std::to_array<AdapterKey>({
    {".lora_A.weight", &AdapterLayer::down},
    {".lora_B.weight", &AdapterLayer::up},
    {".lora_B.bias", &AdapterLayer::bias},
    {".lora_embedding_A", &AdapterLayer::down, false, true},
    {".lora_embedding_B", &AdapterLayer::up, false, true},
    {".lora_magnitude_vector", &AdapterLayer::magnitude},
    {".lora_magnitude_vector.weight", &AdapterLayer::magnitude},
    {".lora_down.weight", &AdapterLayer::down, true},
    {".lora_up.weight", &AdapterLayer::up, true},
    {".alpha", &AdapterLayer::alpha, true},
    {".dora_scale", &AdapterLayer::magnitude, true},
});

double number_in(const Json& value, std::string_view what) {
  double number = 0;
  if (!reads_as(value.dump(), number))
    fail(ErrorKind::kBadInput, "{} is no number; correct it", quote(what));
  return number;
}

class PeftConfig {
 public:
  explicit PeftConfig(const std::string& path)
      : document_(parse_python_json(read_text_file(path), "the adapter's configuration")) {
    refuse_other_kinds();
    alpha_ = number_in(root().get("lora_alpha"), "lora_alpha");
    if (const std::optional<Json> patterns = root().member("alpha_pattern")) {
      patterns->for_each_member("'alpha_pattern'", [&](std::string_view key, const Json& value) {
        alphas_.emplace_back(regex_rule(fmt::format(R"(^(.*\.)?({})$)", key), ""),
                             number_in(value, key));
      });
    }
    if (const std::optional<Json> modules = root().member("modules_to_save")) {
      modules->for_each_item("'modules_to_save'", [&](const Json& name) {
        copied_.emplace_back(name.string("a module"));
      });
    }
  }

  bool has(std::string_view key) const {
    const std::optional<Json> value = root().member(key);
    return value && value->is_turned_on();
  }

  double scale_of(const std::string& module, int64_t rank) const {
    const auto pattern = std::ranges::find_if(alphas_, [&](const auto& entry) {
      std::string name = module;
      return entry.first(name);
    });
    const auto r = static_cast<double>(rank);
    return (pattern != alphas_.end() ? pattern->second : alpha_) /
           (has("use_rslora") ? std::sqrt(r) : r);
  }

  bool has_own_copy_of(const std::string& name) const {
    return std::ranges::any_of(
        copied_, [&](const std::string& module) { return name.find(module + ".") != name.npos; });
  }

 private:
  Json root() const { return document_.root(); }

  void refuse_other_kinds() const {
    const auto refuse = [](const std::string& what) {
      fail(ErrorKind::kUnsupported,
           "an adapter with {} is not a plain sum on the base model; merge it with PEFT", what);
    };
    if (const std::string_view type = root().member_text("peft_type"); type != "LORA")
      refuse("the peft_type " + quote(type));
    for (const char* key :
         {"target_parameters", "trainable_token_indices", "layer_replication",
          "alora_invocation_tokens", "use_qalora", "use_bdlora", "arrow_config", "kasa_config"}) {
      if (has(key)) refuse(key);
    }
    // The other ways to start an adapter also change the base.
    const std::string_view start = root().member_text("init_lora_weights");
    constexpr auto kHarmless =
        std::to_array<std::string_view>({"", "gaussian", "eva", "orthogonal", "mica", "nora"});
    if (std::ranges::count(kHarmless, start) == 0) refuse("the init_lora_weights " + quote(start));
  }

  JsonDocument document_;
  double alpha_ = 0;
  std::vector<std::pair<RenameRule, double>> alphas_;
  std::vector<std::string> copied_;
};

// Returns whether the tensor is part of a layer.
bool add_to_layer(Adapter& adapter, std::string_view name, const Tensor& tensor) {
  const auto* const key = std::ranges::find_if(kAdapterKeys, [&](const AdapterKey& k) {
    return k.is_kohya == adapter.is_kohya && name.ends_with(k.suffix);
  });
  if (key == kAdapterKeys.end()) return false;
  AdapterLayer& layer =
      adapter.layers[std::string(name.substr(0, name.size() - key->suffix.size()))];
  layer.*key->part = tensor;
  layer.is_embedding = layer.is_embedding || key->is_embedding;
  return true;
}

void check_factors(const AdapterLayer& layer) {
  const auto* const present = std::ranges::find_if(
      kAdapterKeys, [&](const AdapterKey& key) { return (layer.*key.part).has_value(); });
  with_error_context((layer.*present->part).value(), [&] {
    if (!layer.down || !layer.up)
      fail(ErrorKind::kBadInput,
           "its layer lacks one of the two factors; the adapter is incomplete");
    const Shape& down = layer.down->shape;
    const Shape& up = layer.up->shape;
    if (down.size() < 2 || up.size() < 2 || down[0] != up[1] || down[0] == 0 ||
        element_count(up) != up[0] * up[1]) {
      fail(ErrorKind::kBadInput, "the factors {} and {} have no product; the adapter is damaged",
           to_string(up), to_string(down));
    }
  });
}

double kohya_scale(const AdapterLayer& layer, const Context& context) {
  if (!layer.alpha) return 1;
  const Tensor alpha = view(cast(*layer.alpha, builtin_dtype("float64")), {}, Shape{});
  return load<double>(read_bytes(alpha, context).data()) /
         static_cast<double>(layer.down->shape[0]);
}

std::string config_beside(const Tensor& tensor) {
  std::string path = folder_of(tensor.origin().file) + "adapter_config.json";
  if (input_kind(path) == PathKind::kFile) return path;
  throw Error(ErrorKind::kBadInput,
              "a PEFT adapter's scale is only in adapter_config.json; put that beside it",
              tensor.origin().file);
}

}  // namespace

Adapter load_adapter(const std::string& path, const Context& context) {
  // A Trainer's folder has the optimizer too, and earlier checkpoints in its subfolders.
  const std::string own_file = path_in(path, "adapter_model.safetensors");
  const std::vector<Tensor> tensors =
      load(input_kind(own_file) == PathKind::kFile ? own_file : path, {.model_only = true}, context)
          .tensors;
  if (tensors.empty()) throw Error(ErrorKind::kBadInput, "the adapter has no tensors", path);
  Adapter adapter;
  adapter.is_kohya = tensors[0].name.starts_with("lora_");
  std::optional<PeftConfig> config;
  for (const Tensor& tensor : tensors) {
    std::string name = tensor.name;
    const bool is_peft = !adapter.is_kohya && name.starts_with(kPeftPrefix);
    if (is_peft && !config) {
      const std::string file = config_beside(tensor);
      with_error_context(file, {}, [&] { config.emplace(file); });
      adapter.fan_in_fan_out = config->has("fan_in_fan_out");
    }
    if (is_peft) name.erase(0, kPeftPrefix.size());
    if ((is_peft || adapter.is_kohya) && add_to_layer(adapter, name, tensor)) continue;
    if (!is_peft || name.find(".lora_") != name.npos) {
      throw Error(ErrorKind::kUnsupported,
                  "this is no key of a LoRA in PEFT's form (base_model.model.MODULE.lora_A.weight) "
                  "or kohya's (lora_STEM.lora_down.weight); convert the adapter to one of them",
                  tensor.origin().file, tensor.name);
    }
    if (const size_t at = name.find(".base_layer."); at != name.npos) name.erase(at, 11);
    adapter.replacements.push_back({tensor, name, config->has_own_copy_of(name)});
  }
  // The others also go to the names that are tied to theirs, where an own copy must prevail.
  std::ranges::stable_sort(adapter.replacements, {}, &Replacement::is_own_copy);
  for (auto& [module, layer] : adapter.layers) {
    check_factors(layer);
    layer.scale =
        config ? config->scale_of(module, layer.down->shape[0]) : kohya_scale(layer, context);
    if (config && config->has("use_dora") && !layer.magnitude) {
      throw Error(ErrorKind::kBadInput,
                  "use_dora is set, but this layer has no magnitude; the adapter is incomplete",
                  layer.down->origin().file, layer.down->name);
    }
  }
  return adapter;
}

}  // namespace tensorctl
