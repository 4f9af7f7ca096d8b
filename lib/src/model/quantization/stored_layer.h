// One quantized layer as a decoder sees it, and the decoders of the schemes that pack their codes.
#pragma once

#include <functional>

#include "model/quantization/layers.h"
#include "ops/values/grouped.h"

namespace tensorctl {

struct StoredLayer {
  const Tensor& codes;
  const Layer& layer;
  const QuantizationConfig& folder_config;
  const Context& context;
  std::function<std::optional<Tensor>(std::string_view ending)> find;

  // Throws if the companion is missing.
  Tensor need(std::string_view ending) const;
  // Throws if the config could not be read.
  const QuantizationConfig& config() const;
  // All of a small companion that describes the layer.
  std::string bytes_of(const Tensor& companion) const;

  [[noreturn]] void fail_variant(std::string_view variant) const;
  [[noreturn]] void fail_misfit(const Tensor& companion) const;
  // Throws unless the tensor has that rank, and elements of that many bits; 0 is for any.
  void require_form(const Tensor& tensor, size_t rank, int64_t bits = 0) const;
};

// The last two axes change places.
Tensor swapped(const Tensor& tensor);

// Each gives lazy float32 in the shape and the orientation of the unquantized weight.
// In packed_integers.cpp:
Tensor decode_packed(const StoredLayer& stored);
Tensor decode_gptq(const StoredLayer& stored);
Tensor decode_awq(const StoredLayer& stored);
Tensor decode_mlx(const StoredLayer& stored);
// In packed_floats.cpp:
Tensor decode_bnb4(const StoredLayer& stored);
Tensor decode_bnb8(const StoredLayer& stored);
Tensor decode_nvfp4(const StoredLayer& stored);
Tensor decode_mxfp4(const StoredLayer& stored, bool swaps_axes);

}  // namespace tensorctl
