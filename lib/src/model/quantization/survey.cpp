// A quantized layer's true shape is that of its lazy values, which cost nothing until they are
// read.
#include "core/fail.h"
#include "model/quantization/layer_decoder.h"
#include "pipeline/ranges.h"

namespace tensorctl {
namespace {

Tensor without_data(Tensor tensor) {
  tensor.payload = deferred(tensor.nbytes(), "", [](const Context&) -> PayloadPtr {
    fail(ErrorKind::kUnsupported, "only headers are read");
  });
  return tensor;
}

}  // namespace

bool is_layer_description(const Tensor& tensor) {
  const std::string& name = tensor.name;
  return (name.ends_with("weight_shape") || name.ends_with("weight_format") ||
          name.ends_with("comfy_quant") || name.ends_with("q_axis") ||
          name.find("quant_state.bitsandbytes__") != name.npos) &&
         tensor.nbytes() <= 4096;
}

class QuantizationSurvey::State : public LayerDecoder {
 public:
  State() : LayerDecoder({}, {.threads = 1}) {}

  std::unordered_map<std::string, std::string> declared_codes;  // by the name of a companion
};

QuantizationSurvey::QuantizationSurvey() : state_(std::make_shared<State>()) {}

void QuantizationSurvey::collect(const Bundle& shard, bool may_read) {
  for (const Tensor& tensor : shard.tensors) {
    state_->layers.collect({may_read && tensor.payload && is_layer_description(tensor)
                                ? tensor
                                : without_data(tensor)});
    const auto& scaling = tensor.origin().scaling;
    if (!scaling || !tensor.name.ends_with(scaling->codes)) continue;
    const std::string folder = tensor.name.substr(0, tensor.name.size() - scaling->codes.size());
    for (const std::string& name : {scaling->scale, scaling->zero_point})
      state_->declared_codes.try_emplace(folder + name, tensor.name);
  }
}

QuantizedSummary QuantizationSurvey::summary_of(const Tensor& tensor) const {
  using Kind = QuantizedRole::Kind;
  if (tensor.dtype.kind() == DTypeKind::kBlockQuantized)
    return {{Kind::kCodes, tensor.dtype.name()}, tensor.shape};
  QuantizedSummary summary{state_->layers.role_of(tensor)};
  if (summary.role.kind == Kind::kCompanion) {
    if (const auto layer = state_->layers.owner_of(tensor)) summary.codes = layer->codes_name();
    if (const auto found = state_->declared_codes.find(tensor.name);
        found != state_->declared_codes.end())
      summary.codes = found->second;
  }
  if (summary.role.kind != Kind::kCodes) return summary;
  const std::optional<Layer> layer = state_->layers.layer_of(tensor);
  if (layer && layer->scheme->decoder == Decoder::kScaled) return {summary.role, tensor.shape};
  try {
    std::vector<Tensor> used;
    if (const auto values = state_->decode(without_data(tensor), used))
      summary.shape = values->shape;
  } catch (const Error&) {
    // It is reported to whoever asks for the values.
  }
  return summary;
}

}  // namespace tensorctl
