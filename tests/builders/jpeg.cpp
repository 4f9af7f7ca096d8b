#include "builders/jpeg.h"

#include <cstdio>
// It needs FILE first.
#include <jpeglib.h>

#include "builders/data.h"

namespace tensorctl::test {

std::string jpeg_file(bool progressive) {
  jpeg_compress_struct codec{};
  jpeg_error_mgr errors{};
  codec.err = jpeg_std_error(&errors);
  jpeg_create_compress(&codec);
  std::vector<unsigned char> room(1 << 16);
  unsigned char* start = room.data();
  unsigned long size = room.size();
  jpeg_mem_dest(&codec, &start, &size);
  codec.image_width = 9;
  codec.image_height = 5;
  codec.input_components = 3;
  codec.in_color_space = JCS_RGB;
  jpeg_set_defaults(&codec);
  codec.optimize_coding = TRUE;
  if (progressive) jpeg_simple_progression(&codec);
  jpeg_start_compress(&codec, TRUE);
  for (Random random(1); codec.next_scanline < codec.image_height;) {
    std::string row = random.bytes(27);
    auto* pixels = reinterpret_cast<JSAMPROW>(row.data());
    jpeg_write_scanlines(&codec, &pixels, 1);
  }
  jpeg_finish_compress(&codec);
  jpeg_destroy_compress(&codec);
  return {start, start + size};
}

}  // namespace tensorctl::test
