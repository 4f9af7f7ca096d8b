// Finds the tensors of a ModelProto, wherever they are kept.
#pragma once

#include "onnx/tensor_proto.h"

namespace tensorctl::onnx {

namespace model_field {
enum : uint32_t {
  kIrVersion = 1,
  kProducerName = 2,
  kProducerVersion = 3,
  kGraph = 7,
  kMetadataProps = 14,
  kTrainingInfo = 20,
  kFunctions = 25,
};
}  // namespace model_field

// Each graph gives its initializers, and then what its nodes hold. Names are made unique.
std::vector<Tensor> read_model_tensors(Document& document, Range model);

}  // namespace tensorctl::onnx
