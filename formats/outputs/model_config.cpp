#include "outputs/model_config.h"

#include <algorithm>

#include "core/fail.h"
#include "core/json_edit.h"
#include "core/strings.h"
#include "outputs/quantization_config.h"
#include "store/json_file.h"
#include "tensorctl/json.h"
#include "tensorctl/quantization.h"

namespace tensorctl {
namespace {

constexpr std::string_view kTiesKey = "tie_word_embeddings";

// Any other name fails transformers' load.
bool suits_config(const DType& dtype) {
  return dtype.kind() == DTypeKind::kFloat && dtype.bits() >= 16;
}

// A weight that the cast left alone; null if it took them all. Scalars and scales do not count.
const Tensor* left_uncast(const std::vector<Tensor>& tensors, const DType& to) {
  Quantization quantization;
  quantization.collect(tensors);
  const auto found = std::ranges::find_if(tensors, [&](const Tensor& tensor) {
    return suits_config(tensor.dtype) && tensor.dtype != to && !tensor.shape.empty() &&
           quantization.role_of(tensor).kind == QuantizedRole::Kind::kPlain;
  });
  return found != tensors.end() ? &*found : nullptr;
}

std::string config_text(const std::string& path) {
  return with_error_context(path, {}, [&] {
    std::string text = read_text_file(path);
    if (parse_python_json(text, "the model's configuration").root().type() != JsonType::kObject) {
      fail(ErrorKind::kBadInput,
           "the model's configuration is no JSON object, so it cannot follow the weights; correct "
           "it");
    }
    return text;
  });
}

// As the last member.
std::string with_member(const std::string& config, std::string_view key, const std::string& value) {
  const size_t end = config.find_last_not_of(" \t\n", config.rfind('}') - 1) + 1;
  const std::string added = JsonObject(JsonObject::Style::kIndented).json(key, value).line();
  return config.substr(0, end) + (config[end - 1] == '{' ? "" : ",") + added.substr(1);
}

}  // namespace

void follow_weights(const std::string& prefix, const std::vector<Tensor>& tensors,
                    const ModelFolderOptions& options, std::vector<CopiedFile>& copies,
                    const Context& context) {
  std::erase_if(copies, [&](const CopiedFile& copy) {
    return options.dequantized && (copy.name == prefix + "quantize_config.json" ||
                                   copy.name == prefix + "quant_config.json" ||
                                   copy.name == prefix + "hf_quant_config.json");
  });
  const auto config = std::ranges::find(copies, prefix + "config.json", &CopiedFile::name);
  const std::string quantization = options.quantized ? quantization_config_for(tensors) : "";
  if (config == copies.end() && !quantization.empty()) {
    note(context,
         "the input has no config.json, so {}config.json has only the quantization_config; add the "
         "model's own keys, or pass `ModelFolderOptions::config_from=MODEL_DIR`",
         prefix);
    return copies.push_back(
        {prefix + "config.json", "", with_member("{}\n", "quantization_config", quantization)});
  }
  if (config == copies.end() || tensors.empty()) return;
  const std::optional<DType>& to = options.cast_to;
  const bool casts =
      to && suits_config(*to) && std::ranges::count(tensors, *to, &Tensor::dtype) > 0;
  const Tensor* uncast = casts ? left_uncast(tensors, *to) : nullptr;
  const auto edit = [&](std::string_view key,
                        std::string_view value) -> std::optional<std::string> {
    // It would name a file that is no longer there.
    if (key == "transformers_weights") return "";
    if (key == kTiesKey && options.untied) return "false";
    if (key == "quantization_config" || key == "compression_config" ||
        (key == "quantization" && value[0] == '{')) {
      return options.dequantized || options.quantized ? "" : std::string(value);
    }
    const bool names_float = (key == "dtype" || key == "torch_dtype") && value[0] == '"' &&
                             value.find("float") != value.npos;
    if (!casts || !names_float || value == json_string(to->name())) return {};
    if (uncast == nullptr) return json_string(to->name());
    note(context,
         "{} keeps its {} of {}, since {} is not cast; loaders will cast all the weights to that",
         config->name, key, value, quote(uncast->name));
    return {};
  };
  std::string text;
  try {
    text = config_text(config->from);
  } catch (const Error&) {
    if (casts || options.dequantized || options.quantized || options.untied) throw;
    return;  // it is only to be copied, whatever it holds
  }
  std::string edited = with_members_edited(text, edit);
  if (!quantization.empty()) edited = with_member(edited, "quantization_config", quantization);
  if (options.untied && !parse_python_json(edited, "config.json").root().find(kTiesKey))
    edited = with_member(edited, kTiesKey, "false");
  if (edited != text) config->content = std::move(edited);
}

}  // namespace tensorctl
