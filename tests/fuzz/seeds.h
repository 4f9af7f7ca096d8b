// Where fuzzing starts: the output of our own writers, and files built byte by byte for what they
// do not write.
#pragma once

#include <string>
#include <vector>

namespace tensorctl::fuzz {

using Seeds = std::vector<std::string>;

Seeds tensor_seeds();
Seeds codec_seeds();
Seeds npy_seeds();
Seeds safetensors_seeds();
Seeds index_seeds();
Seeds zip_seeds();
Seeds pickle_seeds();
Seeds gguf_seeds();
Seeds onnx_seeds();
Seeds text_seeds();

}  // namespace tensorctl::fuzz
