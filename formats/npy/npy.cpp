#include "npy/npy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/reading.h"
#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/strings.h"
#include "core/tensor.h"
#include "core/utf8.h"
#include "npy/descr.h"
#include "ops/values/elements.h"

namespace tensorctl {
namespace {

using Kind = Literal::Kind;

constexpr std::string_view kMagic = "\x93NUMPY";

bool recognise(std::string_view head) { return head.starts_with(kMagic); }

// The header's text, in UTF-8.
std::string read_header(Source& source) {
  const std::string_view head = source.peek(kMagic.size());
  if (!kMagic.starts_with(head)) {
    fail(
        ErrorKind::kBadInput,
        "this does not start as an npy file does; name its real format with `ReadOptions::format`");
  }
  const std::string start = source.read(8, "the npy header");
  const int version = static_cast<uint8_t>(start[6]);
  if (version < 1 || version > 3 || start[7] != 0) {
    fail(ErrorKind::kUnsupported, "npy version {}.{} is unknown; tensorctl reads 1.0 to 3.0",
         version, static_cast<uint8_t>(start[7]));
  }
  const std::string size = source.read(version == 1 ? 2 : 4, "the npy header");
  const uint32_t length = version == 1 ? load<uint16_t>(size.data()) : load<uint32_t>(size.data());
  check_header_size(length);
  const std::string text = source.read(length, "the npy header");
  return version == 3 ? text : latin1_to_utf8(text);
}

const Literal& member(const Literal& header, std::string_view key) {
  if (header.kind == Kind::kDict && header.items.size() == 6) {
    for (size_t i = 0; i < header.items.size(); i += 2) {
      if (header.items[i].text() == key) return header.items[i + 1];
    }
  }
  fail(ErrorKind::kBadInput,
       "the npy header is damaged: it must be a dict of exactly descr, fortran_order and shape");
}

void read_shape_and_order(const Literal& header, Tensor& tensor) {
  const Literal& shape = member(header, "shape");
  const Literal& fortran = member(header, "fortran_order");
  bool valid = shape.kind == Kind::kTuple && fortran.kind == Kind::kBool;
  for (const Literal& extent : shape.items) {
    valid = valid && extent.kind == Kind::kInteger;
    tensor.shape.push_back(extent.number);
  }
  if (!valid) {
    fail(ErrorKind::kBadInput,
         "the npy header is damaged: shape {} must be a tuple of integers, and fortran_order {} "
         "True or False",
         quote(shape.source), quote(fortran.source));
  }
  const size_t rank = tensor.shape.size();
  tensor.layout = fortran.number != 0 ? Layout::column_major(rank) : Layout::row_major(rank);
  tensor.layout_is_incidental = true;
}

// NumPy saves ml_dtypes' types as void, with a byte for each packed element.
DType name_void_type(const NumpyType& type, const Reading& reading) {
  if (const std::optional<DType>& named = reading.options.dtype) {
    const bool fits = named->has_values() ? named->row().width() * 8 == type.dtype.bits()
                                          : named->bits() == type.dtype.bits();
    return fits && named->block() == 1 ? *named : type.dtype;
  }
  if (type.dtype.name() != "numpy:<V2") return type.dtype;
  note(reading.context,
       "{}: the void type '<V2' is read as bfloat16, which ml_dtypes saves that way; "
       "`ReadOptions::dtype` names another",
       reading.source.name());
  return builtin_dtype("bfloat16");
}

Bundle read(Reading& reading) {
  const auto take = [&](int64_t size) { return reading.source.take(size, reading.default_name); };
  return {{read_npy(reading, take)}};
}

void write(const Bundle& bundle, const Writing& writing) {
  writing.sink.write(npy_header(bundle.tensors[0]));
  write_payloads(writing.context, bundle.tensors, writing.sink);
}

bool holds(const DType& dtype) { return descr_of(dtype).has_value(); }

}  // namespace

Tensor read_npy(Reading& reading, const std::function<PayloadPtr(int64_t size)>& take) {
  Tensor tensor{.name = reading.default_name, .source = reading.origin};
  validating(tensor.name, [&] {
    const std::string text = read_header(reading.source);
    const Literal header = parse_literal(text);
    read_shape_and_order(header, tensor);
    const NumpyType type = numpy_type(member(header, "descr"));
    tensor.dtype = type.dtype;
    const int64_t stored = checked_nbytes(tensor);
    if (type.has_objects) {
      mark_unreadable(tensor, "an array of Python objects, stored as a pickle");
      reading.trailing = TrailingData::kAnything;  // the header does not say where the pickle ends
      return;
    }
    if (type.is_void) tensor.dtype = name_void_type(type, reading);
    tensor.payload = packed(take(stored), tensor.dtype);
    if (type.big_endian) tensor.payload = from_big_endian(tensor.payload, tensor.dtype);
    reading.endian = type.big_endian ? Endian::kBig : Endian::kLittle;
    if (tensor.dtype.bits() <= 8) reading.endian.reset();
    reading.trailing = TrailingData::kMoreParts;
  });
  return tensor;
}

std::string npy_header(const Tensor& tensor) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kGrowthDigits = 21;  // NumPy leaves room to rewrite the first extent in place
  std::string text = fmt::format("{{'descr': {}, 'fortran_order': False, 'shape': ({}{}), }}",
                                 descr_of(tensor.dtype).value(), fmt::join(tensor.shape, ", "),
                                 tensor.shape.size() == 1 ? "," : "");
  if (!tensor.shape.empty()) {
    text.append(kGrowthDigits - std::to_string(tensor.shape[0]).size(), ' ');
  }

  const std::optional<std::string> latin1 = utf8_to_latin1(text);
  if (latin1) text = *latin1;
  const auto padded_size = [&](size_t prefix) {
    return text.size() + 1 + kAlignment - (prefix + text.size() + 1) % kAlignment;
  };
  const char version = !latin1 ? 3 : padded_size(10) > 0xffff ? 2 : 1;
  text.resize(padded_size(version == 1 ? 10 : 12) - 1, ' ');
  text += '\n';
  check_header_size(text.size());
  std::string header = std::string(kMagic) + version + '\0';
  append_number(header, static_cast<uint32_t>(text.size()));
  if (version == 1) header.resize(10);
  return header + text;
}

const Format kNpyFormat = {
    .name = "npy",
    .extensions = ".npy",
    .summary = "one NumPy array",
    .recognise = recognise,
    .read = read,
    .write = write,
    .holds = holds,
};

}  // namespace tensorctl
