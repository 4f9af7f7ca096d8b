// A sidecar is the short form of the .tensor header, in FILE.json beside a raw FILE.
#pragma once

#include "tensorctl/tensor.h"

namespace tensorctl {

std::string sidecar_path(const std::string& path);

// Beside a .raw file, any such JSON file is a sidecar. Elsewhere it must be a valid one,
// because model.onnx.json and the like are often something else.
bool has_sidecar(const std::string& path);

// A description without a payload.
Tensor read_sidecar(const std::string& path, const std::string& default_name);

std::string sidecar_text(const Tensor& tensor);

}  // namespace tensorctl
