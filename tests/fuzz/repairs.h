// Nearly any edit spoils a header's length or a checksum, and the parser then looks no further.
// These put such a field right again, and leave alone an input that does not have it.
#pragma once

#include <string>

namespace tensorctl::fuzz {

void pad_header_line(std::string& input);
void fit_npy_length(std::string& input);
void fit_safetensors_length(std::string& input);
void fit_png_checksums(std::string& input);

}  // namespace tensorctl::fuzz
