// JPEG through libjpeg-turbo, whose errors unwind as exceptions. Its default settings are Pillow's,
// and others would change the pixels.
#include <cstdio>
// It needs FILE first.
#include <jpeglib.h>
// And this needs it.
#include <jerror.h>

#include <array>

#include "core/dtype_table.h"
#include "core/fail.h"
#include "picture/picture.h"

namespace tensorctl {
namespace {

// Each scan of a progressive picture is a pass over all of it, and real ones have about ten.
constexpr int kMostScans = 500;

[[noreturn]] void on_jpeg_error(j_common_ptr codec) {
  if (codec->err->msg_code == JERR_NO_BACKING_STORE) {
    fail(ErrorKind::kLimit,
         "a progressive JPEG needs more than the limit of {}; save it as a baseline one",
         human_bytes(kMostPictureMemory));
  }
  std::array<char, JMSG_LENGTH_MAX> message{};
  codec->err->format_message(codec, message.data());
  fail_picture("JPEG", message.data());
}

// Where data is missing or corrupt, libjpeg only warns, and makes pixels up.
void on_jpeg_message(j_common_ptr codec, int level) {
  const int code = codec->err->msg_code;
  if (level < 0 && code != JWRN_JFIF_MAJOR && code != JWRN_EXTRANEOUS_DATA &&
      code != JWRN_NOT_SEQUENTIAL)
    on_jpeg_error(codec);
}

void limit_scans(j_common_ptr codec) {
  if (reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number > kMostScans)
    fail(ErrorKind::kLimit, "the JPEG has more scans than the limit of {}; it is damaged",
         kMostScans);
}

class JpegDecoder {
 public:
  JpegDecoder() {
    codec_.err = jpeg_std_error(&errors_);
    errors_.error_exit = on_jpeg_error;
    errors_.emit_message = on_jpeg_message;
    jpeg_create_decompress(&codec_);
    codec_.mem->max_memory_to_use = kMostPictureMemory;
    progress_.progress_monitor = limit_scans;
    codec_.progress = &progress_;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&codec_); }

  PictureHeader start(Bytes file) {
    jpeg_mem_src(&codec_, file.data(), file.size());
    jpeg_save_markers(&codec_, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&codec_, TRUE);
    // The mark of the end cannot occur within the data.
    if (text_of(file.last(codec_.src->bytes_in_buffer)).rfind("\xff\xd9") == std::string_view::npos)
      fail_picture("JPEG", "it is truncated");
    PictureHeader header{builtin_dtype("uint8"), codec_.image_height, codec_.image_width,
                         codec_.num_components};
    for (jpeg_saved_marker_ptr marker = codec_.marker_list; marker != nullptr;
         marker = marker->next) {
      const std::string_view text = text_of({marker->data, marker->data_length});
      if (text.size() > 6 && text.starts_with("Exif")) header.exif = text.substr(6);
    }
    return header;
  }

  void decode(Bytes file, Sink& pixels) {
    start(file);
    jpeg_start_decompress(&codec_);
    std::vector<uint8_t> row(size_t{codec_.output_width} * codec_.output_components);
    for (JSAMPROW into = row.data(); codec_.output_scanline < codec_.output_height;) {
      jpeg_read_scanlines(&codec_, &into, 1);
      // Adobe stores CMYK inverted.
      for (size_t i = 0; codec_.output_components == 4 && i < row.size(); ++i)
        row[i] = 255 - row[i];
      pixels.write(row);
    }
    jpeg_finish_decompress(&codec_);
  }

 private:
  jpeg_decompress_struct codec_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
};

constexpr PictureCodec kJpegCodec = {
    [](Bytes file) { return JpegDecoder().start(file); },
    [](Bytes file, Sink& out) { JpegDecoder().decode(file, out); }};

bool is_jpeg(std::string_view head) {
  return head.size() > 3 && head.starts_with("\xff\xd8\xff") &&
         (static_cast<uint8_t>(head[3]) >> 4 == 0xe || head[3] == '\xdb' || head[3] == '\xfe');
}

Bundle read_jpeg(Reading& reading) { return read_picture(reading, kJpegCodec); }

}  // namespace

const Format kJpegFormat = {
    .name = "jpeg",
    .extensions = ".jpg .jpeg",
    .summary = "one picture, as [height, width, channels]",
    .recognise = is_jpeg,
    .read = read_jpeg,
    .is_by_request = true,
};

}  // namespace tensorctl
