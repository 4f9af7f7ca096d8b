#include "outputs/quantization_config.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/module_names.h"
#include "tensorctl/json.h"

namespace tensorctl {
namespace {

using Names = std::set<std::string>;

JsonObject indented() { return JsonObject(JsonObject::Style::kIndented); }

std::string group_for(const std::string& type, const Names& targets) {
  const auto side = [&](std::string_view strategy, bool dynamic) {
    return indented()
        .text("type", type)
        .number("num_bits", 8)
        .text("strategy", strategy)
        .boolean("symmetric", true)
        .boolean("dynamic", dynamic)
        .str();
  };
  return indented()
      .text("format", type + "-quantized")
      .json("targets", json_list(targets, json_string))
      .json("weights", side("channel", false))
      .json("input_activations", side("token", true))
      .str();
}

std::string as_literal_regex(std::string_view text) {
  std::string regex;
  for (const char c : text) {
    if (std::string_view(R"(\.^$*+?()[]{}|)").find(c) != text.npos) regex += '\\';
    regex += c;
  }
  return regex;
}

// For asking whether any of many modules has a name with some ending.
class ModuleEndings {
 public:
  void add(const Names& modules) {
    for (const std::string& module : modules)
      reversed_.insert(std::string(module.rbegin(), module.rend()) + ".");
  }
  bool contains(std::string_view ending) const {
    const std::string start(ending.rbegin(), ending.rend());
    const auto found = reversed_.lower_bound(start);
    return found != reversed_.end() && found->starts_with(start);
  }

 private:
  Names reversed_;
};

// A regex that fits the module and none of `others`. Loaders rename what leads a name, so it has
// only the ending from the layer's number on, and as much more as tells them apart.
std::string regex_for_module(const std::string& module, const ModuleEndings& others) {
  const std::string name = "." + module;
  size_t dot = std::min(layer_number_at(name), name.rfind('.'));
  if (!others.contains(name.substr(dot)))
    return R"((.*\.)?)" + as_literal_regex(name.substr(dot + 1)) + "$";
  while (dot > 0) {
    dot = name.rfind('.', dot - 1);
    const std::string ending = name.substr(dot + 1);
    if (!others.contains(ending)) return ".*" + as_literal_regex(ending) + "$";
  }
  return as_literal_regex(module) + "$";
}

struct StoredModules {
  std::map<std::string, Names> scaled;  // by "float", "int" or "block"
  Names left;

  ModuleEndings endings_besides(const Names& own) const {
    ModuleEndings endings;
    if (&own != &left) endings.add(left);
    for (const auto& [type, modules] : scaled) {
      if (&own != &modules) endings.add(modules);
    }
    return endings;
  }
};

StoredModules stored_modules_of(const std::vector<Tensor>& tensors) {
  constexpr std::string_view kWeight = ".weight";
  Names names;
  for (const Tensor& tensor : tensors) names.insert(tensor.name);
  StoredModules stored;
  for (const Tensor& tensor : tensors) {
    if (tensor.shape.size() != 2 || !tensor.name.ends_with(kWeight)) continue;
    const bool by_block = names.contains(tensor.name + "_scale_inv");
    const bool by_row = names.contains(tensor.name + "_scale");
    (by_block  ? stored.scaled["block"]
     : !by_row ? stored.left
               : stored.scaled[tensor.dtype.kind() == DTypeKind::kFloat ? "float" : "int"])
        .insert(tensor.name.substr(0, tensor.name.size() - kWeight.size()));
  }
  return stored;
}

// A tied head has no tensor, so its name is unknown. But it lies outside the numbered layers, and
// this fits every module there that has no scale.
std::string regex_outside_layers(const StoredModules& stored) {
  std::string regex = R"((?!(.*\.)?\d+\.))";
  ModuleEndings left;
  left.add(stored.left);
  for (const auto& [type, modules] : stored.scaled) {
    for (const std::string& module : modules) {
      if (!is_in_numbered_layer(module)) regex += "(?!" + regex_for_module(module, left) + ")";
    }
  }
  return regex + ".+";
}

// A loader expects a scale of every linear layer that is not listed. Some read only plain names,
// so those come with the regexes, which start with `mark`.
Names modules_to_ignore(const StoredModules& stored, const std::string& mark) {
  const ModuleEndings scaled = stored.endings_besides(stored.left);
  Names ignored = stored.left;
  if (!scaled.contains(".lm_head")) ignored.insert("lm_head");
  ignored.insert(mark + regex_outside_layers(stored));
  for (const std::string& module : stored.left) {
    if (is_in_numbered_layer(module)) ignored.insert(mark + regex_for_module(module, scaled));
    // Loaders move routers, and give them either name.
    if ((module.ends_with(".gate") || module.ends_with(".router")) && !scaled.contains(".gate") &&
        !scaled.contains(".router"))
      ignored.insert(mark + R"(.*\.(gate|router)$)");
  }
  return ignored;
}

// In a mix, names and regexes win over the class, which so takes the rest.
Names targets_of(const StoredModules& stored, const Names& modules) {
  if (&modules == &stored.scaled.begin()->second) {
    Names targets = {"Linear"};
    // transformers reads routed experts by the first group that has "experts" in a regex.
    const auto expert = std::ranges::find_if(modules, is_routed_expert);
    if (stored.scaled.size() > 1 && expert != modules.end())
      targets.insert("re:" + as_literal_regex(*expert) + "$");
    return targets;
  }
  const ModuleEndings others = stored.endings_besides(modules);
  Names targets = modules;
  for (const std::string& module : modules)
    targets.insert("re:" + regex_for_module(module, others));
  return targets;
}

}  // namespace

std::string quantization_config_for(const std::vector<Tensor>& tensors) {
  const StoredModules stored = stored_modules_of(tensors);
  const std::map<std::string, Names>& scaled = stored.scaled;
  if (scaled.empty()) return {};
  if (scaled.contains("block")) {
    return indented()
        .text("quant_method", "fp8")
        .text("fmt", "e4m3")
        .text("activation_scheme", "dynamic")
        .json("weight_block_size", "[128, 128]")
        .json("modules_to_not_convert", json_list(modules_to_ignore(stored, ""), json_string))
        .str();
  }
  JsonObject groups = indented();
  int number = 0;
  for (const auto& [type, modules] : scaled)
    groups.json("group_" + std::to_string(number++), group_for(type, targets_of(stored, modules)));
  return indented()
      .text("quant_method", "compressed-tensors")
      .text("format", scaled.size() == 1 ? scaled.begin()->first + "-quantized" : "mixed-precision")
      .text("quantization_status", "compressed")
      .json("ignore", json_list(modules_to_ignore(stored, "re:"), json_string))
      .json("config_groups", groups.str())
      .str();
}

}  // namespace tensorctl
