// ModelConversion::quantize at work, over the batches of one model.
#pragma once

#include <unordered_set>

#include "tensorctl/convert.h"

namespace tensorctl {

class Quantizing {
 public:
  Quantizing(const ModelConversion& conversion, const Context& context);

  // Returns the names of the codes and the scales that it has made.
  std::unordered_set<std::string> apply(ModelBatch& batch, const Quantization& quantization);

  void require_effect() const;
  void write_notes(bool writes_config) const;

 private:
  // Null if the tensor is to stay as it is.
  const QuantizeRule* rule_for(const Tensor& tensor);
  void add_quantized(const Tensor& tensor, const std::string& scheme, std::vector<Tensor>& out);

  std::vector<QuantizeRule> rules_;
  std::vector<bool> matched_;
  NamePatterns keeps_;
  const Context& context_;
  std::int64_t quantized_ = 0;
  std::int64_t left_ = 0;
  std::string first_left_;  // a matrix, if there is one
  std::string uneven_;      // a weight that is not whole blocks of fp8-block
  std::string int8_expert_;
  bool has_layers_ = false;  // that are numbered
  bool has_scales_ = false;
};

}  // namespace tensorctl
