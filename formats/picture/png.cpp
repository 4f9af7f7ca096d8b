// PNG through libpng, whose errors unwind as exceptions.
#include <png.h>

#include <algorithm>
#include <array>

#include "common/reading.h"
#include "core/dtype_table.h"
#include "core/fail.h"
#include "picture/picture.h"
#include "pipeline/ranges.h"

namespace tensorctl {
namespace {

constexpr int64_t kLongestPngSide = 1'000'000;  // libpng's own limit

[[noreturn]] void on_png_error(png_structp, png_const_charp message) {
  fail_picture("PNG", message);
}
void on_png_warning(png_structp, png_const_charp) {}  // they concern colour profiles and the like

class PngDecoder {
 public:
  explicit PngDecoder(Bytes file) : rest_(file) {
    if (png_ == nullptr || info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(png_, &rest_, [](png_structp png, png_bytep into, size_t count) {
      Bytes& rest = *static_cast<Bytes*>(png_get_io_ptr(png));
      if (count > rest.size()) fail_picture("PNG", "it is truncated");
      std::memcpy(into, rest.data(), count);
      rest = rest.subspan(count);
    });
    // It would allocate whatever length a text or a profile claims, and inflate them all. So it
    // passes over every chunk that the pixels do not need.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  // As in Pillow, one bit is a bool, two and four are scaled to 255, and tRNS adds no channel.
  PictureHeader start() {
    png_read_info(png_, info_);
    const int bits = png_get_bit_depth(png_, info_);
    const bool has_palette = png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE;
    if (has_palette) {
      png_set_palette_to_rgb(png_);
      png_set_strip_alpha(png_);
    } else if (bits < 8) {
      bits == 1 ? png_set_packing(png_) : png_set_expand_gray_1_2_4_to_8(png_);
    }
    png_set_swap(png_);
    passes_ = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    return {builtin_dtype(bits == 16                  ? "uint16"
                          : bits == 1 && !has_palette ? "bool"
                                                      : "uint8"),
            png_get_image_height(png_, info_), png_get_image_width(png_, info_),
            png_get_channels(png_, info_)};
  }

  void decode(Sink& pixels) {
    const int64_t height = start().height;
    const auto row_bytes = static_cast<int64_t>(png_get_rowbytes(png_, info_));
    const int64_t rows_held = passes_ > 1 ? height : 1;
    if (rows_held * row_bytes > kMostPictureMemory) {
      fail(ErrorKind::kLimit,
           "an interlaced PNG is past the limit of {}; save it without interlacing",
           human_bytes(kMostPictureMemory));
    }
    std::vector<uint8_t> rows(rows_held * row_bytes);
    for (int pass = 1; pass <= passes_; ++pass) {
      for (int64_t y = 0; y < height; ++y) {
        const MutableBytes row = std::span(rows).subspan(y % rows_held * row_bytes, row_bytes);
        png_read_row(png_, row.data(), nullptr);
        if (pass == passes_) pixels.write(row);
      }
    }
    png_read_end(png_, nullptr);
  }

 private:
  Bytes rest_;
  png_structp png_ =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, on_png_error, on_png_warning);
  png_infop info_ = png_create_info_struct(png_);
  int passes_ = 1;
};

// libpng sees what follows the pixels only by decoding them.
PictureHeader png_header(Bytes file) {
  PictureHeader header = PngDecoder(file).start();
  constexpr int64_t kFraming = 12;  // a chunk's length, type and checksum
  for (int64_t at = 8;;) {
    const int64_t size = at + kFraming > std::ssize(file) ? 0 : png_get_uint_32(&file[at]);
    if (at + kFraming + size > std::ssize(file))
      fail_truncated("a chunk", at + kFraming + size, std::ssize(file));
    const std::string_view type = text_of(file.subspan(at + 4, 4));
    if (type == "eXIf")
      header.exif = text_of(file.subspan(at + 8, std::min<int64_t>(size, 1 << 20)));
    header.is_animated = header.is_animated || type == "acTL";
    at += kFraming + size;
    if (type != "IEND") continue;
    refuse_second_file(text_of(file.subspan(at)));
    return header;
  }
}

// Height, width and channels; empty if it is no picture's shape.
Shape picture_shape(Shape shape) {
  if (shape.size() == 4 && shape[0] == 1) shape.erase(shape.begin());
  if (shape.size() == 2) shape.push_back(1);
  const bool fits = shape.size() == 3 && element_count(shape) > 0 && shape[2] <= 4 &&
                    std::max(shape[0], shape[1]) <= kLongestPngSide;
  return fits ? shape : Shape{};
}

void check_png(const Tensor& tensor) {
  const Shape shape = picture_shape(tensor.shape);
  if (!shape.empty() && (shape[2] == 1 || tensor.dtype.kind() != DTypeKind::kBool)) return;
  fail(
      ErrorKind::kUnsupported,
      "a PNG has the axes [height, width] or, unless it is bool, [height, width, 1 to 4 channels], "
      "not {}; if the channels come first, use `repack_model(to)=hwc`",
      to_string(tensor.shape));
}

struct PngEncoder {
  PngEncoder() = default;
  PngEncoder(const PngEncoder&) = delete;
  PngEncoder& operator=(const PngEncoder&) = delete;
  ~PngEncoder() { png_destroy_write_struct(&png, &info); }

  png_structp png =
      png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, on_png_error, on_png_warning);
  png_infop info = png_create_info_struct(png);
};

void write_png(const Bundle& bundle, const Writing& writing) {
  const Tensor& tensor = bundle.tensors[0];
  const Shape shape = picture_shape(tensor.shape);
  const PngEncoder encoder;
  if (encoder.png == nullptr || encoder.info == nullptr) throw std::bad_alloc();
  png_set_write_fn(
      encoder.png, &writing.sink,
      [](png_structp png, png_bytep bytes, size_t count) {
        static_cast<Sink*>(png_get_io_ptr(png))->write(Bytes(bytes, count));
      },
      [](png_structp) {});
  constexpr std::array kColourTypes = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB,
                                       PNG_COLOR_TYPE_RGBA};
  const int bits =
      tensor.dtype.kind() == DTypeKind::kBool ? 1 : static_cast<int>(tensor.dtype.bits());
  png_set_IHDR(encoder.png, encoder.info, shape[1], shape[0], bits, kColourTypes.at(shape[2] - 1),
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_write_info(encoder.png, encoder.info);
  png_set_packing(encoder.png);
  png_set_swap(encoder.png);
  const int64_t row_bytes = tensor.nbytes() / shape[0];
  const auto process = [&](const Block& block, Workspace&) -> Commit {
    return [&, rows = block.bytes] {
      for (int64_t at = 0; at < std::ssize(rows); at += row_bytes)
        png_write_row(encoder.png, &rows[at]);
    };
  };
  scan(writing.context, bundle.tensors, [&](size_t) {
    return Job{.payload = window(tensor.payload, {0, tensor.nbytes()}),
               .unit = row_bytes,
               .process = process};
  });
  png_write_end(encoder.png, nullptr);
}

bool is_png(std::string_view head) { return head.starts_with("\x89PNG\r\n\x1a\n"); }

Bundle read_png(Reading& reading) {
  return read_picture(reading,
                      {png_header, [](Bytes file, Sink& out) { PngDecoder(file).decode(out); }});
}

bool png_holds(const DType& dtype) {
  return dtype.name() == "uint8" || dtype.name() == "uint16" || dtype.name() == "bool";
}

}  // namespace

const Format kPngFormat = {
    .name = "png",
    .extensions = ".png",
    .summary = "one picture, as [height, width, channels]",
    .recognise = is_png,
    .read = read_png,
    .write = write_png,
    .holds = png_holds,
    .check = check_png,
    .is_by_request = true,
};

}  // namespace tensorctl
