#include "ops/gather/padding.h"

#include <algorithm>

#include "core/element_text.h"
#include "core/fail.h"
#include "core/strings.h"
#include "kernels/strided.h"
#include "ops/gather/boxes.h"
#include "ops/values/elements.h"
#include "pipeline/stage.h"

namespace tensorctl {

PayloadPtr fill_padding(PayloadPtr payload, Geometry geometry, Bytes element) {
  if (!geometry.has_padding()) return payload;
  const int64_t width = std::ssize(element);
  const bool zero = std::all_of(element.begin(), element.end(), [](uint8_t b) { return b == 0; });
  const auto fill = [geometry = std::move(geometry), element = std::string(text_of(element)),
                     width](MutableBytes out, int64_t offset) {
    for (const Box& box : boxes_of(geometry, {offset / width, std::ssize(out) / width})) {
      split_at_padding(box, geometry.extents, [&](const Box& part, bool is_padding) {
        if (!is_padding) return;
        Loops loops;
        for (const Side& side : part.sides) loops.push_back({side.count, 0, side.to * width});
        fill_strided(bytes_of(element), out.data() + part.to * width, std::move(loops));
      });
    }
  };
  return in_place_stage(std::move(payload), zero ? "zero the padding" : "fill the padding", width,
                        fill);
}

Tensor with_pad_value(const Tensor& tensor, std::string_view value) {
  return with_error_context(tensor, [&] {
    const std::optional<Exact> number = parse_number(trim(value));
    if (!number) fail(ErrorKind::kUsage, "the pad value {} is not a number", quote(value));
    const Geometry geometry = geometry_of(tensor.shape, tensor.layout);
    if (!geometry.has_padding()) return tensor;
    require_values(tensor.dtype, "a pad value");
    const DType part = part_of(tensor.dtype);
    CastCounts counts;
    const uint64_t code = encode_real(part.row(), *number, Overflow::kError, counts);
    const bool rounds = part.kind() == DTypeKind::kFloat;
    if (counts.overflowed > 0 || (!rounds && decode_real(part.row(), code) != *number)) {
      fail(ErrorKind::kUsage, "{} cannot hold the pad value {}; `list_dtypes()` gives its range",
           tensor.dtype.name(), value);
    }
    std::vector<uint8_t> element(tensor.dtype.row().width());
    std::memcpy(element.data(), &code, part.row().width());
    Tensor result = tensor;
    result.payload = packed(fill_padding(unpacked(tensor), geometry, element), tensor.dtype);
    return result;
  });
}

}  // namespace tensorctl
