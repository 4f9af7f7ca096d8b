// Decodes a whole model, or refuses it by the name of its scheme.
#include <algorithm>
#include <set>

#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/strings.h"
#include "model/quantization/comfy.h"
#include "model/quantization/decoders.h"
#include "model/quantization/layers.h"
#include "tensorctl/quantization.h"

namespace tensorctl {
namespace {

[[noreturn]] void fail_undecoded(std::string_view scheme, const std::string& configured = "") {
  fail(ErrorKind::kUnsupported,
       "it is quantized with {}{}, which cannot be decoded; dequantize it with the library that "
       "made it, or copy it as it is, without `ModelSource::dequantize`",
       scheme, configured.empty() ? "" : " (the config says " + configured + ")");
}

}  // namespace

class Dequantizer::State {
 public:
  State(DequantizeOptions options, Context context)
      : options_(std::move(options)), context_(std::move(context)) {}

  void collect(const Bundle& shard) {
    if (shard.tensors.empty()) return;
    layers_.collect(shard.tensors);
    with_error_context(shard.tensors[0].origin().file, {}, [&] { comfy_.collect(shard.metadata); });
    for (const Tensor& tensor : shard.tensors)
      has_blocks_ = has_blocks_ || tensor.dtype.block() > 1;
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
          say("it is named as a quantized tensor's companion, but the inputs have no codes for it; "
              "name the model's whole folder, or leave it out with `ModelSource::exclude`"),
          orphan.origin().file, orphan.name);
    }
    if (!unscaled_.empty()) {
      note(context_,
           "no scale was found for {}; if the scales are in other shards, name the whole folder",
           count_of(std::ssize(std::exchange(unscaled_, {})), "float8 tensor"));
    }
  }

  int64_t decoded = 0;

 private:
  using Identity = std::pair<std::string, std::string>;  // file and name

  // Nothing for a tensor that stays as it is, or is a companion.
  std::optional<Tensor> values_of(const Tensor& tensor, Bundle& shard) {
    if (tensor.dtype.block() > 1) {
      decode_blocks(tensor);  // for its check: blocks are decoded after they are sliced
      ++decoded;
      return tensor;
    }
    const QuantizationConfig& config = layers_.configs.beside(tensor.origin().file);
    if (!config.obstacle.empty() && !has_blocks_) fail_undecoded(config.obstacle);
    const QuantizedRole role = layers_.role_of(tensor);
    if (role.kind == QuantizedRole::Kind::kCompanion) return {};
    if (!tensor.origin().scheme.empty()) fail_undecoded(role.scheme);
    if (const std::optional<Layer> layer = layers_.layer_of(tensor)) {
      ++decoded;
      decoded_.emplace(layer->file, tensor.name);
      return decode(tensor, *layer, config, shard);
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

  Tensor decode(const Tensor& codes, const Layer& layer, const QuantizationConfig& config,
                Bundle& shard) {
    const auto companions = [&](const Scheme::Words& endings) {
      std::vector<Tensor> found;
      for (const std::string_view ending : endings) {
        std::optional<Tensor> companion = layers_.companion(layer, ending);
        if (!companion) continue;
        if (companion->origin().file != layer.file)
          shard.borrowed_files.insert(companion->origin().file);
        found.push_back(*std::move(companion));
      }
      return found;
    };
    const Scheme& scheme = *layer.scheme;
    if (scheme.decoder == Decoder::kTorch) {
      return decode_torch(codes, companions({".q_scale", ".q_zero_point", ".q_axis"}), context_);
    }
    const std::optional<Tensor> marker = layers_.companion(layer, ".comfy_quant");
    if (const auto format = comfy_.unusual_format(layer.stem, marker, context_)) {
      fail_undecoded(*format);
    }
    if (scheme.decoder == Decoder::kNone) fail_undecoded(scheme.name, config.details);
    const std::vector<Tensor> scales = companions(scheme.signs);
    if (scales.size() > 1) fail_two_scales(scales[0], scales[1]);
    const std::vector<Tensor> zeros =
        companions({scheme.codes.empty() ? "_zero_point" : ".weight_zero_point"});
    return decode_float8(codes, scales.at(0), zeros.empty() ? nullptr : zeros.data(), [&] {
      if (options_.block_size) return std::vector<Shape>(1, *options_.block_size);
      if (config.fault) throw Error(*config.fault);
      return config.blocks;
    });
  }

  // Whether it is a companion that the plain model does not have. One whose codes were not
  // selected stays.
  bool is_spent(const Tensor& tensor) {
    if (const std::optional<Layer> layer = layers_.owner_of(tensor)) {
      const Identity codes(layer->file, layer->codes_name());
      if (!unscaled_.contains(codes)) return decoded_.contains(codes);
      throw Error(ErrorKind::kUnsupported,
                  "this scale comes in a later part of the pipe than its codes; save the input as "
                  "a file, and name that",
                  tensor.origin().file, tensor.name);
    }
    if (layers_.is_marker(tensor)) return true;
    if (!is_named_as_companion(tensor)) return false;
    // A pipe may yet bring its codes.
    orphans_.push_back(tensor);
    orphans_.back().payload.reset();
    return true;
  }

  DequantizeOptions options_;
  Context context_;
  LayerIndex layers_{true};
  ComfyFormats comfy_;
  std::set<Identity> decoded_;
  std::set<Identity> unscaled_;  // float8 tensors that are taken for values
  std::vector<Tensor> orphans_;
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
void Dequantizer::finish() { state_->finish(); }
int64_t Dequantizer::decoded() const { return state_->decoded; }

}  // namespace tensorctl
