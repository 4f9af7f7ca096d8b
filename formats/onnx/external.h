// Tensors whose bytes lie in other files beside the model.
#pragma once

#include <unordered_map>

#include "store/source.h"

namespace tensorctl::onnx {

// The values of a tensor's external_data, where the numbers are decimal strings.
struct ExternalPlace {
  std::string location;
  std::string offset;
  std::string length;
};

class ExternalFiles {
 public:
  explicit ExternalFiles(std::string model_path) : model_path_(std::move(model_path)) {}

  PayloadPtr payload(const ExternalPlace& place, int64_t nbytes, const std::string& tensor);

  // Those that have been used so far.
  std::set<std::string> paths() const;

 private:
  std::string model_path_;
  // By path. None holds a descriptor, since a model may have a file for every tensor.
  std::unordered_map<std::string, std::unique_ptr<Source>> files_;
};

}  // namespace tensorctl::onnx
