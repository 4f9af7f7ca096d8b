#include "model/quantization/layer_decoder.h"

#include "core/fail.h"
#include "core/strings.h"
#include "model/quantization/decoders.h"
#include "model/quantization/stored_layer.h"

namespace tensorctl {
namespace {

constexpr std::string_view kOnnxEnding = "_quantized";

std::string without_onnx_ending(const std::string& name) {
  return name.ends_with(kOnnxEnding) ? name.substr(0, name.size() - kOnnxEnding.size()) : name;
}

const Tensor* pointer_to(const std::optional<Tensor>& tensor) {
  return tensor ? &*tensor : nullptr;
}

Tensor decode_scaled(const StoredLayer& stored, const std::optional<Shape>& block_size) {
  const Scheme& scheme = *stored.layer.scheme;
  std::vector<Tensor> scales;
  for (const std::string_view ending : scheme.signs) {
    if (std::optional<Tensor> scale = stored.find(ending)) scales.push_back(*std::move(scale));
  }
  if (scales.size() > 1) fail_two_scales(scales[0], scales[1]);
  const std::optional<Tensor> zero =
      stored.find(scheme.codes.empty() ? "_zero_point" : ".weight_zero_point");
  if (stored.find(".pre_quant_scale") || stored.find(".weight_g_idx"))
    stored.fail_variant("with pre_quant_scale or g_idx");
  // Other packings look like this, and unsigned integers would need a zero point.
  if (stored.codes.dtype.name() == "uint8" && !zero)
    stored.fail_variant("uint8 without a zero point");
  return decode_float8(stored.codes, scales.at(0), pointer_to(zero), [&] {
    return block_size ? std::vector<Shape>(1, *block_size) : stored.config().blocks;
  });
}

}  // namespace

void fail_undecoded(std::string_view scheme, const std::string& configured) {
  fail(ErrorKind::kUnsupported,
       "it is quantized with {}{}, which cannot be decoded; dequantize it with the library that "
       "made it, or copy it as it is, without `ModelSource::dequantize`",
       scheme, configured.empty() ? "" : " (the config says " + configured + ")");
}

void LayerDecoder::collect(const Bundle& shard) {
  if (shard.tensors.empty()) return;
  layers.collect(shard.tensors);
  with_error_context(shard.tensors[0].origin().file, {}, [&] { comfy_.collect(shard.metadata); });
}

std::string LayerDecoder::values_name(const Tensor& tensor) const {
  if (const auto& scaling = tensor.origin().scaling)
    return scaling->own_scale ? tensor.name : without_onnx_ending(tensor.name);
  std::optional<Layer> layer = layers.owner_of(tensor);
  if (!layer) layer = layers.layer_of(tensor);
  return layer ? layer->values_name() : tensor.name;
}

std::optional<Tensor> LayerDecoder::decode(const Tensor& tensor, std::vector<Tensor>& used) {
  const Origin& origin = tensor.origin();
  if (!origin.scaling && !origin.scheme.empty()) fail_undecoded(origin.scheme);
  const std::optional<Layer> layer = origin.scaling ? std::nullopt : layers.layer_of(tensor);
  if (!origin.scaling && !layer) return {};
  Tensor values =
      layer ? decode_layer(tensor, *layer, used) : decode_declared(tensor, *origin.scaling, used);
  values.name = layer ? layer->values_name() : values_name(tensor);
  if (!layer) values.source = std::make_shared<Origin>(Origin{.file = origin.file});
  return values;
}

Tensor LayerDecoder::decode_declared(const Tensor& codes, const DeclaredScaling& scaling,
                                     std::vector<Tensor>& used) const {
  if (scaling.own_scale)
    return decode_onnx(codes, *scaling.own_scale, scaling.own_zero_point.get(), &scaling);
  // A subfolder leads the names here, but not in the graph.
  if (!codes.name.ends_with(scaling.codes)) fail_undecoded(codes.origin().scheme);
  const Layer graph{nullptr, dotted(codes.name.substr(0, codes.name.size() - scaling.codes.size())),
                    codes.origin().file};
  const auto need = [&](const std::string& name) {
    if (std::optional<Tensor> found = layers.companion(graph, name))
      return used.emplace_back(*std::move(found));
    fail(ErrorKind::kUnsupported,
         "it is one of ONNX's quantized constants, but {} is no constant of the graph; dequantize "
         "it with onnxruntime",
         quote(name));
  };
  const Tensor scale =
      need(scaling.scale.empty() ? without_onnx_ending(scaling.codes) + "_scale" : scaling.scale);
  const std::optional<Tensor> zero =
      scaling.zero_point.empty() ? std::nullopt : std::optional(need(scaling.zero_point));
  return decode_onnx(codes, scale, pointer_to(zero), &scaling);
}

Tensor LayerDecoder::decode_layer(const Tensor& codes, const Layer& layer,
                                  std::vector<Tensor>& used) {
  const StoredLayer stored{codes, layer, layers.configs.beside(layer.file), context_,
                           [&](std::string_view ending) {
                             std::optional<Tensor> found = layers.companion(layer, ending);
                             if (found) used.push_back(*found);
                             return found;
                           }};
  if (const auto format = comfy_.unusual_format(layer.stem, stored.find(".comfy_quant"), context_))
    fail_undecoded(*format);
  switch (layer.scheme->decoder) {
    case Decoder::kNone:
      break;
    case Decoder::kScaled:
      return decode_scaled(stored, options_.block_size);
    case Decoder::kOnnx:
      return decode_onnx(codes, stored.need("_scale"), pointer_to(stored.find("_zero_point")),
                         nullptr);
    case Decoder::kPacked:
      return decode_packed(stored);
    case Decoder::kGptq:
      return decode_gptq(stored);
    case Decoder::kAwq:
      return decode_awq(stored);
    case Decoder::kMlx:
      return decode_mlx(stored);
    case Decoder::kBnb4:
      return decode_bnb4(stored);
    case Decoder::kBnb8:
      return decode_bnb8(stored);
    case Decoder::kNvfp4:
      return decode_nvfp4(stored);
    case Decoder::kMxfp4:
      return decode_mxfp4(stored, false);
    case Decoder::kMxfp4Swapped:
      return decode_mxfp4(stored, true);
    case Decoder::kTorch: {
      std::vector<Tensor> companions;
      for (const std::string_view ending : {".q_scale", ".q_zero_point", ".q_axis"}) {
        if (std::optional<Tensor> found = stored.find(ending))
          companions.push_back(*std::move(found));
      }
      return decode_torch(codes, companions, context_);
    }
  }
  fail_undecoded(layer.scheme->name, stored.folder_config.details);
}

}  // namespace tensorctl
