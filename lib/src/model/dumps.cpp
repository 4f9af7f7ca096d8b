#include "model/dumps.h"

#include "core/fail.h"
#include "core/shape.h"
#include "ops/values/elements.h"

namespace tensorctl {
namespace {

// For elements of `width` bytes, as a clause. Empty if no usual dtype is that wide.
std::string likely_dtypes(int64_t width) {
  const std::string_view names = width == 1   ? "int8 or uint8"
                                 : width == 2 ? "float16, bfloat16 or int16"
                                 : width == 4 ? "float32 or int32"
                                 : width == 8 ? "float64 or int64"
                                              : "";
  return names.empty() ? ""
                       : fmt::format(", so its elements may have {} bits ({})", 8 * width, names);
}

// `shape` is that of the stored array.
void describe_dump(Tensor& dump, const Tensor& partner, const Shape& shape,
                   const ReadOptions& options) {
  const bool lacks_dtype = dump.origin().lacks_dtype;
  if (lacks_dtype && partner.origin().lacks_dtype)
    fail(ErrorKind::kUsage,
         "neither side has a header; describe the bytes with `ReadOptions::dtype`");
  const DType dtype = lacks_dtype ? partner.dtype : dump.dtype;
  const int64_t size = dump.nbytes();
  if (array_bytes(dtype, shape) == size) {
    dump.dtype = dtype;
    dump.shape = shape;
    dump.layout = Layout::row_major(shape.size());
    if (lacks_dtype && options.endian == Endian::kBig)
      dump.payload = from_big_endian(dump.payload, dtype);
  } else if (lacks_dtype) {
    const int64_t count = element_count(shape);
    const int64_t width = count > 0 && size % count == 0 ? size / count : 0;
    const int64_t needed = array_bytes(dtype, shape);
    const Message padding =
        say(". If it is padded, give `ReadOptions::dtype={}`, and its layout with "
            "`PairingOptions::from` if you know it",
            dtype.name());
    throw error_with(ErrorKind::kUsage,
                     say("as raw data it has {} bytes, but the reference, {} {}, needs {}{}; give "
                         "`ReadOptions::dtype`",
                         size, dtype.name(), to_string(shape), needed, likely_dtypes(width)) +
                         (size > needed ? padding : Message{}));
  }
}

void read_in_layout(Tensor& actual, const Layout& layout, const Shape& shape) {
  // An array that was given the logical shape still lies as the layout says.
  const Shape stored = physical_shape(shape, layout);
  const bool is_plain = actual.layout.is_row_major() || actual.layout_is_incidental;
  if (is_plain && element_count(actual.shape) != element_count(stored))
    return;  // it is of another shape
  if (is_plain) actual = view(logical(actual), {}, stored);
  actual = from_physical(actual, layout, shape);
}

}  // namespace

bool describe_dumps(std::vector<TensorPair>& pairs, const ModelSource& source,
                    const PairingOptions& options) {
  bool layout_fits = false;
  for (TensorPair& pair : pairs) {
    if (!pair.actual || !pair.expected) continue;
    Tensor& actual = *pair.actual;
    Tensor& expected = *pair.expected;
    if (is_dump(expected) && (!is_dump(actual) || expected.origin().lacks_dtype))
      with_error_context(expected,
                         [&] { describe_dump(expected, actual, actual.shape, source.read); });
    const Shape& shape = expected.shape;
    const std::optional<Layout> layout =
        options.from ? options.from->for_rank(shape.size()) : std::nullopt;
    layout_fits = layout_fits || layout;
    with_error_context(actual, [&] {
      if (is_dump(actual))
        describe_dump(actual, expected, layout ? physical_shape(shape, *layout) : shape,
                      source.read);
      if (layout) read_in_layout(actual, *layout, shape);
    });
    actual = with_values(actual, source.slice);
    expected = with_values(expected, source.slice);
  }
  return layout_fits;
}

}  // namespace tensorctl
