// Decodes a whole model, or refuses it by the name of its scheme.
#include <algorithm>
#include <map>
#include <set>

#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/module_names.h"
#include "core/strings.h"
#include "model/quantization/comfy.h"
#include "model/quantization/decoders.h"
#include "model/quantization/layer_decoder.h"
#include "model/quantization/layers.h"
#include "tensorctl/quantization.h"

namespace tensorctl {
namespace {

// ".mlp" for "mlp.fc.qweight".
std::string parent_module_of(const Tensor& tensor) {
  return parent_module(parent_module(dotted(tensor.name)));
}

}  // namespace

class Dequantizer::State {
 public:
  State(DequantizeOptions options, Context context)
      : decoder(std::move(options), context), context_(std::move(context)) {}

  void collect(const Bundle& shard) {
    decoder.collect(shard);
    for (const Tensor& tensor : shard.tensors) {
      has_blocks_ = has_blocks_ || tensor.dtype.block() > 1;
      if (scales_activation(tensor)) activation_scales_[parent_module_of(tensor)] = tensor.name;
    }
  }

  void apply(std::span<Bundle* const> shards, const Slice& slice) {
    // All codes come first, for a companion may lie in an earlier shard than its codes.
    std::vector<std::vector<std::optional<Tensor>>> values;
    for (Bundle* shard : shards) {
      values.emplace_back();
      for (const Tensor& tensor : shard->tensors) {
        values.back().push_back(
            with_error_context(tensor, [&] { return values_of(tensor, *shard); }));
      }
    }
    for (size_t i = 0; i < shards.size(); ++i) {
      std::vector<Tensor> kept;
      for (size_t j = 0; j < values[i].size(); ++j) {
        const Tensor& tensor = shards[i]->tensors[j];
        const std::optional<Tensor>& plain = values[i][j];
        if (plain || !is_spent(tensor)) kept.push_back(with_values(plain.value_or(tensor), slice));
      }
      values[i] = {};
      shards[i]->tensors = std::move(kept);
      std::erase_if(shards[i]->metadata,
                    [](const MetadataEntry& entry) { return entry.key == kComfyMetadataKey; });
    }
  }

  void finish() {
    for (const Tensor& orphan : std::exchange(orphans_, {})) {
      if (layers_.owner_of(orphan)) continue;
      throw error_with(
          ErrorKind::kBadInput,
          say("it looks like a scale or zero point, but its quantized weight is not among the "
              "inputs; name the model's whole folder; if that has none either, the scheme is "
              "unknown, and leaving it out with `ModelSource::exclude` may give a wrong model"),
          orphan.origin().file, orphan.name);
    }
    if (!presumed_cache_scale_.empty()) {
      note(context_,
           "single numbers such as {} are dropped as scales of the KV cache, though no config "
           "says that it is quantized",
           quote(std::exchange(presumed_cache_scale_, {})));
    }
    if (!unscaled_.empty()) {
      note(context_,
           "no scale was found for {}; if the scales are in other shards, name the whole folder",
           counted(std::ssize(std::exchange(unscaled_, {})), "float8 tensor"));
    }
  }

  LayerDecoder decoder;
  int64_t decoded = 0;

 private:
  using Identity = std::pair<std::string, std::string>;  // file and name

  // AWQ divides an activation by a vector, and multiplies the next layer's columns by it. The
  // scales of its layers are matrices.
  bool scales_activation(const Tensor& tensor) {
    if (tensor.shape.size() != 1 || !tensor.name.ends_with(".scales")) return false;
    const std::string name = dotted(tensor.name);
    return name.ends_with(".act.scales") || name.ends_with(".gelu_impl.scales") ||
           layers_.configs.beside(tensor.origin().file).method == "awq";
  }

  // The layers beside such a vector are refused, so that leaving it out gives no wrong model.
  void refuse_scaled_activation(const Tensor& tensor, const QuantizationConfig& config) {
    if (activation_scales_.empty()) return;
    const auto scales = activation_scales_.find(parent_module_of(tensor));
    if (scales == activation_scales_.end()) return;
    if (tensor.name.ends_with(".qweight") || (config.method == "awq" && scales_activation(tensor)))
      fail_undecoded(fmt::format("AWQ and a scaled activation ({})", quote(scales->second)));
  }

  // Nothing for a tensor that stays as it is, or is a companion.
  std::optional<Tensor> values_of(const Tensor& tensor, Bundle& shard) {
    if (tensor.dtype.block() > 1) {
      if (!with_values(tensor).dtype.has_values()) require_values(tensor.dtype, "dequantizing");
      ++decoded;
      return tensor;  // blocks are decoded after they are sliced
    }
    const QuantizationConfig& config = layers_.configs.beside(tensor.origin().file);
    if (!config.obstacle.empty() && !has_blocks_) fail_undecoded(config.obstacle);
    refuse_scaled_activation(tensor, config);
    const QuantizedRole role = layers_.role_of(tensor);
    if (role.kind == QuantizedRole::Kind::kCompanion) return {};
    std::vector<Tensor> used;
    if (std::optional<Tensor> values = decoder.decode(tensor, used)) {
      ++decoded;
      decoded_.emplace(tensor.origin().file, tensor.name);
      for (const Tensor& companion : used) {
        if (companion.origin().file != tensor.origin().file)
          shard.borrowed_files.insert(companion.origin().file);
      }
      return values;
    }
    if (is_torch_quantized(tensor.dtype)) return decode_torch(tensor, {}, context_);
    if (role.kind == QuantizedRole::Kind::kCodes) {
      fail(ErrorKind::kUnsupported,
           "it is quantized{}, but its scheme is unknown or its scale is missing; if the scale is "
           "in another shard, name the whole folder",
           config.method.empty() ? "" : " (the config says " + config.details + ")");
    }
    if (is_float8(tensor.dtype)) unscaled_.emplace(tensor.origin().file, tensor.name);
    return {};
  }

  // Whether it is a companion that the plain model does not have. One whose codes were not
  // selected stays.
  bool is_spent(const Tensor& tensor) {
    if (tensor.origin().is_companion && tensor.origin().scheme.starts_with("TFLite"))
      return decoded > 0;
    // Of an ONNX graph's scales, those that no constant needs are for activations.
    if (tensor.origin().is_companion && tensor.origin().scheme.starts_with("ONNX"))
      return decoded > 0 && !tensor.name.ends_with("bias");
    if (const std::optional<Layer> layer = layers_.owner_of(tensor)) {
      const Identity codes(layer->file, layer->codes_name());
      if (!unscaled_.contains(codes)) return decoded_.contains(codes);
      throw Error(ErrorKind::kUnsupported,
                  "this scale comes in a later part of the pipe than its codes; save the input as "
                  "a file, and name that",
                  tensor.origin().file, tensor.name);
    }
    if (layers_.is_marker(tensor)) {
      if (is_named_for_cache(tensor) &&
          !layers_.configs.beside(tensor.origin().file).quantizes_cache)
        presumed_cache_scale_ = tensor.name;
      return true;
    }
    // Plain models have such names too.
    const auto ends = [&](std::string_view ending) { return tensor.name.ends_with(ending); };
    const bool is_likely =
        std::ranges::any_of(std::array{".scales", ".biases", "_scales", ".g_idx"}, ends) &&
        !layers_.configs.beside(tensor.origin().file).method.empty();
    if (!is_likely && !is_named_as_companion(tensor)) return false;
    // A pipe may yet bring its codes.
    orphans_.push_back(tensor);
    orphans_.back().payload.reset();
    return true;
  }

  Context context_;
  LayerIndex& layers_ = decoder.layers;
  std::set<Identity> decoded_;
  std::set<Identity> unscaled_;  // float8 tensors that are taken for values
  std::vector<Tensor> orphans_;
  std::map<std::string, std::string> activation_scales_;  // their names, by parent module
  std::string presumed_cache_scale_;
  bool has_blocks_ = false;  // then the config beside the file describes another copy of the model
};

Dequantizer::Dequantizer(DequantizeOptions options, Context context)
    : state_(std::make_unique<State>(std::move(options), std::move(context))) {}
Dequantizer::Dequantizer(Dequantizer&&) noexcept = default;
Dequantizer& Dequantizer::operator=(Dequantizer&&) noexcept = default;
Dequantizer::~Dequantizer() = default;

void Dequantizer::collect(const Bundle& shard) { state_->collect(shard); }
void Dequantizer::apply(std::span<Bundle* const> shards, const Slice& slice) {
  state_->apply(shards, slice);
}
std::string Dequantizer::values_name(const Tensor& tensor) const {
  return state_->decoder.values_name(tensor);
}
void Dequantizer::finish() { state_->finish(); }
int64_t Dequantizer::decoded() const { return state_->decoded; }

}  // namespace tensorctl
