#include "outputs/quantization_config.h"

#include <map>
#include <set>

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

}  // namespace

std::string quantization_config_for(const std::vector<Tensor>& tensors) {
  constexpr std::string_view kWeight = ".weight";
  Names names;
  for (const Tensor& tensor : tensors) names.insert(tensor.name);
  std::map<std::string, Names> scaled;  // modules, by "float", "int" or "block"
  // A loader expects a scale of every linear layer that is not listed, even of a head that is tied,
  // and so has no tensor of its own.
  Names left = {"lm_head"};
  for (const Tensor& tensor : tensors) {
    if (tensor.name == "cls.predictions.bias") left.insert("cls.predictions.decoder");
    if (tensor.name == "vocab_projector.bias") left.insert("vocab_projector");
    if (tensor.name == "model.encoder.conv1.weight") left.insert("proj_out");
    if (tensor.shape.size() != 2 || !tensor.name.ends_with(kWeight)) continue;
    const std::string module = tensor.name.substr(0, tensor.name.size() - kWeight.size());
    const bool by_block = names.contains(tensor.name + "_scale_inv");
    const bool by_row = names.contains(tensor.name + "_scale");
    (by_block  ? scaled["block"]
     : !by_row ? left
               : scaled[tensor.dtype.kind() == DTypeKind::kFloat ? "float" : "int"])
        .insert(module);
  }
  if (scaled.empty()) return {};
  if (names.contains("lm_head.weight_scale") || names.contains("lm_head.weight_scale_inv"))
    left.erase("lm_head");
  if (scaled.contains("block")) {
    return indented()
        .text("quant_method", "fp8")
        .text("fmt", "e4m3")
        .text("activation_scheme", "dynamic")
        .json("weight_block_size", "[128, 128]")
        .json("modules_to_not_convert", json_list(left, json_string))
        .str();
  }
  JsonObject groups = indented();
  int number = 0;
  for (const auto& [type, modules] : scaled)
    groups.json("group_" + std::to_string(number++),
                group_for(type, scaled.size() == 1 ? Names{"Linear"} : modules));
  return indented()
      .text("quant_method", "compressed-tensors")
      .text("format", scaled.size() == 1 ? scaled.begin()->first + "-quantized" : "mixed-precision")
      .text("quantization_status", "compressed")
      .json("ignore", json_list(left, json_string))
      .json("config_groups", groups.str())
      .str();
}

}  // namespace tensorctl
