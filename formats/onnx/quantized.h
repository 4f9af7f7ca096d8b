// What a graph's nodes say about the constants that they take as codes, scales and zero points.
#pragma once

#include <unordered_map>

#include "tensorctl/tensor.h"

namespace tensorctl::onnx {

bool is_quantized_operator(std::string_view type);

struct QuantizedNode {
  std::string type;
  std::vector<std::string> inputs;
  std::int64_t axis = 1;
  std::int64_t block_size = 0;
};

class QuantizedInputs {
 public:
  void add(const QuantizedNode& node);
  void label(Tensor& tensor) const;

 private:
  struct Use {
    std::string type;                       // of the node
    std::vector<DeclaredScaling> scalings;  // of each node that takes it as codes
    bool is_companion = false;
    bool is_first = false;
    bool is_scaled_bias = false;  // by the product of two other inputs
  };
  std::unordered_map<std::string, Use> uses_;  // by name
};

}  // namespace tensorctl::onnx
