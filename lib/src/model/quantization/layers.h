// Finds quantized layers among a model's tensors, by their names and dtypes.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "model/quantization/quantization_config.h"
#include "model/quantization/schemes.h"
#include "tensorctl/quantization.h"

namespace tensorctl {

struct Layer {
  const Scheme* scheme = nullptr;
  std::string stem;  // dotted
  std::string file;  // of the codes

  std::string codes_name() const { return (stem + std::string(scheme->codes)).substr(1); }
  std::string values_name() const {
    const std::string name = stem + std::string(scheme->values());
    return name.substr(std::min<size_t>(1, name.size()));
  }
};

class LayerIndex {
 public:
  // Without `keeps_companions` no payload is held, so no pipe is spooled for its sake.
  explicit LayerIndex(bool keeps_companions) : keeps_companions_(keeps_companions) {}

  void collect(const std::vector<Tensor>& tensors);

  // The layer of the table whose codes these are.
  std::optional<Layer> layer_of(const Tensor& codes) const;
  // The layer of the table that this tensor is a companion in.
  std::optional<Layer> owner_of(const Tensor& companion) const;
  // Also knows schemes that a file declares, and codes that fit none.
  QuantizedRole role_of(const Tensor& tensor);

  // Only with `keeps_companions`. One in the codes' own file wins; throws if only several other
  // files have it.
  std::optional<Tensor> companion(const Layer& layer, std::string_view ending) const;

  // Whether it describes the model as a whole, which is quantized.
  bool is_marker(const Tensor& tensor);

  QuantizationConfigs configs;

 private:
  struct Entry {
    DType dtype;
    int64_t columns = 0;
    std::shared_ptr<const Origin> source;
    std::shared_ptr<const Tensor> whole;  // null unless it is a companion that is kept

    bool is_in(const std::string& file) const {
      return source ? source->file == file : file.empty();
    }
  };

  const Entry* find(const std::string& key, const std::string& file) const;
  std::optional<Layer> match(const std::string& key, const Entry& codes) const;
  bool is_unknown_codes(const Tensor& tensor);

  bool keeps_companions_;
  // By dotted name: the tensors whose dtype or name lets them be a part of a layer.
  std::unordered_multimap<std::string, Entry> entries_;
  std::unordered_set<std::string> scaled_modules_;  // that have a tensor named like a scale
  std::optional<bool> has_layers_;
};

// Whether its name is one that only a companion has.
bool is_named_as_companion(const Tensor& tensor);

// Whether its name is that of a scale or a zero point of the KV cache.
bool is_named_for_cache(const Tensor& tensor);

}  // namespace tensorctl
