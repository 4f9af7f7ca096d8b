#include "picture/picture.h"

#include <array>

#include "core/fail.h"
#include "core/tensor.h"
#include "pipeline/derived.h"
#include "pipeline/spool.h"

namespace tensorctl {
namespace {

// From 1, which is upright, to 8. Anything that does not fit counts as upright.
uint32_t orientation_in(std::string_view exif) {
  const auto number = [&](size_t at, size_t size) {
    uint32_t value = 0;
    for (size_t i = 0; i < size && at + size <= exif.size(); ++i)
      value = value << 8 | static_cast<uint8_t>(exif[exif[0] == 'M' ? at + i : at + size - 1 - i]);
    return value;
  };
  constexpr uint32_t kOrientationTag = 0x112;
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + 12 * i;
    if (number(entry, 2) == kOrientationTag) return number(entry + 8, 2);
  }
  return 1;
}

void note_orientation(const PictureHeader& header, const Reading& reading) {
  constexpr std::array<std::string_view, 7> kFlips = {"[:, ::-1]", "[::-1, ::-1]", "[::-1]", "",
                                                      "[:, ::-1]", "[::-1, ::-1]", "[::-1]"};
  const uint32_t orientation = orientation_in(header.exif);
  if (orientation < 2 || orientation > 8) return;
  note(reading.context,
       "{}: its EXIF orientation {} is not applied; for the picture that viewers show, use "
       "`eval_model()='{}{}'`",
       reading.source.name(), orientation,
       orientation < 5        ? "x"
       : header.channels == 1 ? "x.T"
                              : "permute(x, 1, 0, 2)",
       kFlips.at(orientation - 2));
}

}  // namespace

Bundle read_picture(Reading& reading, const PictureCodec& codec) {
  const std::unique_ptr<Source> source = reading.source.seekable_rest();
  reading.trailing = TrailingData::kAnything;
  reading.endian.reset();
  const PayloadPtr file = source->take(source->size().value(), reading.default_name);
  const PictureHeader header =
      codec.read_header(addressable(reading.context, file, Verify::kNothing).bytes);
  note_orientation(header, reading);
  if (header.is_animated)
    note(reading.context, "{}: of this animation, only the still picture is read", source->name());

  Tensor tensor{reading.default_name, header.dtype, {header.height, header.width}};
  if (header.channels > 1) tensor.shape.push_back(header.channels);
  tensor.layout = Layout::row_major(tensor.shape.size());
  tensor.source = reading.origin;
  const int64_t size = checked_nbytes(tensor);
  tensor.payload = derived({file}, size, "decode the picture, and set it aside",
                           [file, size, decode = codec.decode](const Context& context) {
                             const Mapping mapping = addressable(context, file, Verify::kNothing);
                             Spool pixels;
                             decode(mapping.bytes, pixels);
                             if (mapping.check_unchanged) mapping.check_unchanged();
                             if (pixels.position() != size)
                               fail_picture("picture", "it changed while it was read");
                             return pixels.finish();
                           });
  return {{std::move(tensor)}};
}

void fail_picture(std::string_view format, std::string_view cause) {
  fail(ErrorKind::kBadInput, "the {} cannot be decoded ({}); save or download it again", format,
       cause);
}

}  // namespace tensorctl
