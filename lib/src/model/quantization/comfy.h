// ComfyUI's markers. It gives rotated and tiled weights the names of plain ones, and only these
// tell.
#pragma once

#include <unordered_map>

#include "tensorctl/tensor.h"

namespace tensorctl {

inline constexpr std::string_view kComfyMetadataKey = "_quantization_metadata";

class ComfyFormats {
 public:
  // Takes the layers that a file's metadata describes.
  void collect(const std::vector<MetadataEntry>& metadata);

  // The name of a layer's format, unless it is plain float8 or nothing describes it. `stem` is
  // dotted, and `marker` is the layer's comfy_quant.
  std::optional<std::string> unusual_format(std::string_view stem,
                                            const std::optional<Tensor>& marker,
                                            const Context& context) const;

 private:
  std::unordered_map<std::string, std::string> unusual_;  // by dotted layer
};

}  // namespace tensorctl
