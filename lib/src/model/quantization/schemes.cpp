#include "model/quantization/schemes.h"

#include <algorithm>

#include "core/strings.h"

namespace tensorctl {
namespace {

using Words = Scheme::Words;

Words words(std::string_view text) { return text.empty() ? Words{} : split(text, ' '); }

// `companions` and those that any layer may have: scales of activations, and ComfyUI's marker.
Words and_common(std::string_view companions) {
  Words all = words(
      ".input_scale .scale_input .activation_scale .qscale_act .input_global_scale "
      ".input_zero_point .input_scale_ub .output_scale .output_zero_point .comfy_quant");
  for (const std::string_view ending : words(companions)) all.push_back(ending);
  return all;
}

std::vector<Scheme> make_schemes() {
  const Words any;
  const Words float8 = {"float8_e4", "float8_e5", "float8_e3"};
  const Words bytes = {"int8", "uint8"};
  const Words scale = words(".weight_scale .weight_scale_inv .scale .scale_weight .qscale_weight");
  // Stacked experts have no ".weight".
  const Words bare_scale = words("_scale _scale_inv");
  const Words bare_others = words("_zero_point _input_scale _activation_scale");
  const Words weight_others = and_common(".weight_zero_point .weight_g_idx .pre_quant_scale");
  const Words bnb = words(".absmax .quant_map .nested_absmax .nested_quant_map");
  const Words gptq = words(".scales .qzeros");
  // clang-format off
  return {
    {"torch's quantized integers", "", {"q", "int", "uint"}, {".q_scale"},
     words(".q_zero_point .q_axis"), Decoder::kTorch},

    // Its bytes may be labelled as any dtype.
    {"bitsandbytes 4-bit", "", any,
     words(".quant_state.bitsandbytes__nf4 .quant_state.bitsandbytes__fp4"), bnb, Decoder::kBnb4},
    {"bitsandbytes 4-bit", "", bytes, {".absmax"}, bnb, Decoder::kBnb4},
    {"bitsandbytes 8-bit", ".weight", bytes, {".SCB"}, {".weight_format"}, Decoder::kBnb8},

    {"NVFP4", ".weight", {"uint8", "float4"}, {".weight_scale_2"},
     and_common(".weight_scale .pre_quant_scale"), Decoder::kNvfp4},
    {"NVFP4", "", {"uint8", "float4"}, words("_scale_2 _weight_scale_2"),
     words("_scale _weight_scale _input_scale"), Decoder::kNvfp4},
    {"NVFP4", ".weight_packed", {"uint8"}, {".weight_global_scale"}, and_common(".weight_scale"),
     Decoder::kNvfp4},
    {"MXFP4", ".weight_packed", {"uint8"}, {".weight_scale"}, and_common(""), Decoder::kMxfp4},
    {"MXFP4", "_blocks", {"uint8"}, {"_scales"}, {}, Decoder::kMxfp4Swapped},
    {"MXFP4", ".blocks", {"uint8"}, {".scales"}, {}, Decoder::kMxfp4},
    {"compressed-tensors pack-quantized", ".weight_packed", any, {},
     and_common(".weight_scale .weight_shape .weight_zero_point .weight_g_idx"),
     Decoder::kPacked},
    {"ModelOpt W4A16_AWQ", ".weight", {"uint8"}, {".pre_quant_scale"}, and_common(".weight_scale")},

    {"AWQ", ".qweight", {"int"}, {".scales"}, {".qzeros"}, Decoder::kAwq,
     SchemeTest::kNarrowerThanSign},
    {"GPTQ", ".qweight", any, gptq, words(".g_idx .zeros"), Decoder::kGptq},
    {"MLX", ".weight", {"uint32"}, {".scales"}, {".biases"}, Decoder::kMlx},
    {"ONNX quantized constants", "_quantized", {"int", "uint", "float8", "float4"}, {"_scale"},
     {"_zero_point"}, Decoder::kOnnx},

    {"scaled float4", ".weight", {"int8"}, {".scale"}, and_common(""), Decoder::kMxfp4,
     SchemeTest::kSignIsExponents},
    {"scaled float4", ".weight", {"float4"}, scale, weight_others, Decoder::kScaled},
    {"scaled float4", "", {"float4"}, bare_scale, bare_others, Decoder::kScaled},
    {"scaled int8 (W8A8)", ".weight", bytes, scale, weight_others, Decoder::kScaled},
    {"scaled int8 (W8A8)", "", bytes, bare_scale, bare_others, Decoder::kScaled},

    {"scaled float8 with pre_quant_scale, g_idx or a second scale", ".weight", float8,
     words(".pre_quant_scale .weight_g_idx .weight_scale_2 .weight_global_scale"),
     and_common(".weight_scale .weight_scale_inv")},
    {"scaled float8", ".weight", float8, scale, weight_others, Decoder::kScaled},
    {"scaled float8", "", float8, words("_scale _scale_inv _weight_scale"), bare_others,
     Decoder::kScaled},

    {"torchao", "._weight_qdata", any, {},
     words("._weight_scale ._weight_zero_point ._weight_scale_and_zero ._weight_act_pre_scale")},
    {"quanto", ".weight._data._data", any, {}, and_common(".weight._scale .weight._shift")},
    {"quanto", ".weight._data", any, {}, and_common(".weight._scale .weight._shift")},
    {"hqq", ".W_q", any, words(".nbits .zero .scale .meta.scale"),
     words(".shape .axis .group_size .meta.zero")},
    {"exl2", ".q_weight", any, words(".q_invperm .q_groups"), words(".q_scale .q_scale_max")},
    {"exl3", ".trellis", any, words(".suh .svh .su .sv"), words(".mcg .mul1")},
    {"aqlm", ".codes", {"int", "uint"}, {".codebooks"}, {".scales"}},
    {"Marlin", ".B", {"int32"}, {".s"}, {".workspace"}},
  };
  // clang-format on
}

}  // namespace

bool Scheme::holds(const DType& dtype) const {
  return dtypes.empty() || std::any_of(dtypes.begin(), dtypes.end(), [&](std::string_view start) {
           return dtype.name().starts_with(start);
         });
}

std::string_view Scheme::values() const {
  if (codes == ".qweight" || codes == ".weight_packed") return ".weight";
  return codes == "_blocks" || codes == ".blocks" || codes == "_quantized" ? "" : codes;
}

std::span<const Scheme> all_schemes() {
  static const std::vector<Scheme> schemes = make_schemes();
  return schemes;
}

const Words& unmistakable_endings() {
  static const Words endings = words(
      ".weight_scale .weight_scale_2 .weight_global_scale .weight_zero_point .scale_weight "
      ".qscale_weight _scale_inv .qzeros .SCB .weight_g_idx .weight.absmax");
  return endings;
}

const Words& marker_endings() {
  static const Words endings = words(".scaled_fp8 .comfy_quant");
  return endings;
}

const Words& cache_endings() {
  static const Words endings = words(".k_scale .v_scale .kv_scale .k_zero_point .v_zero_point");
  return endings;
}

bool is_known_method(std::string_view method) {
  const Words known = words(
      "fp8 fbgemm_fp8 mxfp8 mxfp4 compressed-tensors compressed_tensors modelopt gptq awq "
      "bitsandbytes mlx torchao quanto hqq exl2 exl3 aqlm marlin");
  return std::find(known.begin(), known.end(), method) != known.end();
}

}  // namespace tensorctl
