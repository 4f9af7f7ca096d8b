// A JPEG file, written by libjpeg.
#pragma once

#include <string>

namespace tensorctl::test {

// 9 x 5 pixels of noise.
std::string jpeg_file(bool progressive);

}  // namespace tensorctl::test
