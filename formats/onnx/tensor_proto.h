// TensorProto, the message that holds one tensor, alone or within a model.
#pragma once

#include "format.h"
#include "onnx/external.h"
#include "onnx/numbers.h"

namespace tensorctl::onnx {

namespace tensor_field {
enum : uint32_t {
  kDims = 1,
  kDataType = 2,
  kSegment = 3,
  kFloatData = 4,
  kInt32Data = 5,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUint64Data = 11,
  kExternalData = 13,
  kDataLocation = 14,
  kMetadataProps = 16,
};
}  // namespace tensor_field

// The file that is being read.
struct Document {
  Source& source;                      // of known size
  std::shared_ptr<const Source> file;  // the same bytes, for payloads to keep
  std::shared_ptr<const Origin> origin;
  ExternalFiles external;
};

// TensorProto.DataType. Nothing if ONNX lacks the dtype.
std::optional<int> data_type_of(const DType& dtype);

// The name that the message itself gives.
std::optional<std::string> tensor_name(Source& source, Range message);

Tensor read_tensor(Document& document, Range message, const std::string& name);

// A row-major tensor that has no payload yet.
Tensor described_tensor(const Document& document, std::string name, DType dtype, Shape shape);

// An entry that is only listed.
Tensor string_tensor(const Document& document, std::string name, Shape shape);

// All of a TensorProto up to the bytes of its raw_data. ONNX must have the dtype.
std::string tensor_header(const Tensor& tensor);

}  // namespace tensorctl::onnx
