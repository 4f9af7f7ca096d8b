#include "fuzz/repairs.h"

#include <zlib.h>

#include "builders/data.h"

namespace tensorctl::fuzz {

void pad_header_line(std::string& input) {
  const size_t end = input.find('\n');
  if (end == std::string::npos || end == 0) return;
  const size_t text = input.find_last_not_of(' ', end - 1) + 1;
  input.replace(text, end - text, 63 - text % 64, ' ');
}

void fit_npy_length(std::string& input) {
  if (input.size() < 12) return;
  const size_t width = input[6] == 1 ? 2 : 4;
  const size_t end = input.find('\n', 8 + width);
  if (end == std::string::npos) return;
  input.replace(8, width, test::i64({static_cast<std::int64_t>(end + 1 - 8 - width)}), 0, width);
}

void fit_safetensors_length(std::string& input) {
  const size_t end = input.find_last_of('}');
  if (end == std::string::npos || end < 8) return;
  const size_t data = std::min(input.find_first_not_of(' ', end + 1), input.size());
  input.replace(0, 8, test::i64({static_cast<std::int64_t>(data - 8)}));
}

void fit_png_checksums(std::string& input) {
  if (!input.starts_with("\x89PNG")) return;
  auto* bytes = reinterpret_cast<Bytef*>(input.data());
  // A chunk is a length, a type, the data and a checksum. Numbers are big-endian.
  for (size_t at = 8; at + 12 <= input.size();) {
    size_t length = 0;
    for (size_t i = 0; i < 4; ++i) length = length << 8 | bytes[at + i];
    if (at + 12 + length > input.size()) return;
    const uLong crc = crc32(0, &bytes[at + 4], 4 + length);
    at += 12 + length;
    for (size_t i = 0; i < 4; ++i) bytes[at - 1 - i] = crc >> 8 * i;
  }
}

}  // namespace tensorctl::fuzz
