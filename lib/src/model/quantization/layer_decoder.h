// Finds a quantized tensor's companions, and hands them to its scheme's decoder.
#pragma once

#include "model/quantization/comfy.h"
#include "model/quantization/layers.h"

namespace tensorctl {

class LayerDecoder {
 public:
  LayerDecoder(DequantizeOptions options, Context context)
      : options_(std::move(options)), context_(std::move(context)) {}

  // Call it for every shard.
  void collect(const Bundle& shard);

  // The name of the tensor's values; for a companion, of its layer's. Its own if it is plain.
  std::string values_name(const Tensor& tensor) const;

  // Lazy float32 under values_name(). The companions that it needs are added to `used`. Nothing for
  // a tensor that is no codes of a scheme; throws for codes that cannot be decoded.
  std::optional<Tensor> decode(const Tensor& tensor, std::vector<Tensor>& used);

  LayerIndex layers{true};

 private:
  Tensor decode_layer(const Tensor& codes, const Layer& layer, std::vector<Tensor>& used);
  Tensor decode_declared(const Tensor& codes, const DeclaredScaling& scaling,
                         std::vector<Tensor>& used) const;

  DequantizeOptions options_;
  Context context_;
  ComfyFormats comfy_;
};

[[noreturn]] void fail_undecoded(std::string_view scheme, const std::string& configured = "");

}  // namespace tensorctl
