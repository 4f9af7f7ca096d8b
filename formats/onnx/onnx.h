// ONNX: a TensorProto, which is read and written, or a ModelProto, whose tensors are read.
#pragma once

#include "format.h"

namespace tensorctl {

extern const Format kOnnxFormat;

}  // namespace tensorctl
