// Pictures as tensors of [height, width, channels], or of [height, width] if they are grey.
#pragma once

#include "format.h"

namespace tensorctl {

extern const Format kPngFormat;
extern const Format kJpegFormat;

// A picture that cannot be decoded row by row, such as an interlaced one, may take this much.
inline constexpr int64_t kMostPictureMemory = 192 << 20;

struct PictureHeader {
  DType dtype;
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  std::string exif;  // from the TIFF header on; may be empty
  bool is_animated = false;
};

// Each gets all of the file.
struct PictureCodec {
  PictureHeader (*read_header)(Bytes file);
  void (*decode)(Bytes file, Sink& pixels);
};

Bundle read_picture(Reading& reading, const PictureCodec& codec);

[[noreturn]] void fail_picture(std::string_view format, std::string_view cause);

}  // namespace tensorctl
