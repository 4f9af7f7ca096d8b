// What the files beside a model's weights say about their quantization.
#pragma once

#include <map>

#include "core/json.h"
#include "tensorctl/error.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

struct QuantizationConfig {
  std::string method;         // quant_method; empty if the model is not said to be quantized
  std::string details;        // the method and its variant, for messages
  std::string obstacle;       // what makes all the model's tensors unsafe to take; else empty
  std::vector<Shape> blocks;  // the extents that share a scale, for each group of layers
  std::shared_ptr<const JsonDocument> document;
  std::optional<Json> settings;  // within the document
  std::string gptq_format;       // from whichever file names it
  bool quantizes_cache = false;  // of keys and values
  std::optional<Error> fault;    // if a file could not be read
};

// The member of an object if it is an integer, and otherwise 0.
int64_t integer_in(const std::optional<Json>& object, std::string_view key);

// Reads each folder's files once.
class QuantizationConfigs {
 public:
  const QuantizationConfig& beside(const std::string& file);

 private:
  std::map<std::string, QuantizationConfig> by_folder_;
};

}  // namespace tensorctl
