#include "onnx/tensor_proto.h"

#include <algorithm>
#include <array>
#include <protozero/pbf_writer.hpp>

#include "common/reading.h"
#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/strings.h"
#include "core/tensor.h"

namespace tensorctl::onnx {
namespace {

using namespace tensor_field;

constexpr int64_t kStringType = 8;
constexpr int64_t kExternalLocation = 1;

struct DataType {
  int id;
  std::string_view dtype;
  uint32_t typed_field;  // where its values are if they are not raw
};

constexpr std::array<DataType, 27> kDataTypes = {{
    {1, "float32", kFloatData},
    {2, "uint8", kInt32Data},
    {3, "int8", kInt32Data},
    {4, "uint16", kInt32Data},
    {5, "int16", kInt32Data},
    {6, "int32", kInt32Data},
    {7, "int64", kInt64Data},
    {9, "bool", kInt32Data},
    {10, "float16", kInt32Data},
    {11, "float64", kDoubleData},
    {12, "uint32", kUint64Data},
    {13, "uint64", kUint64Data},
    {14, "complex64", kFloatData},
    {15, "complex128", kDoubleData},
    {16, "bfloat16", kInt32Data},
    {17, "float8_e4m3fn", kInt32Data},
    {18, "float8_e4m3fnuz", kInt32Data},
    {19, "float8_e5m2", kInt32Data},
    {20, "float8_e5m2fnuz", kInt32Data},
    {21, "uint4", kInt32Data},
    {22, "int4", kInt32Data},
    {23, "float4_e2m1fn", kInt32Data},
    {24, "float8_e8m0fnu", kInt32Data},
    {25, "uint2", kInt32Data},
    {26, "int2", kInt32Data},
    {27, "float6_e2m3fn", kInt32Data},
    {28, "float6_e3m2fn", kInt32Data},
}};

// What a message says, apart from its name and its typed fields.
struct Description {
  Shape shape;
  int64_t data_type = 0;
  std::optional<Range> raw;
  bool is_segment = false;
  bool is_external = false;
  ExternalPlace place;
};

void read_external_entry(Source& source, Range message, ExternalPlace& place) {
  const MetadataEntry entry = read_pair(source, message);
  if (entry.key == "location") place.location = entry.value;
  if (entry.key == "offset") place.offset = entry.value;
  if (entry.key == "length") place.length = entry.value;
}

Description read_description(Source& source, Range message) {
  Description found;
  for (Fields fields(source, message); const auto field = fields.next();) {
    switch (field->number) {
      case kDims:
        append_dims(source, *field, found.shape);
        break;
      case kDataType:
        found.data_type = field->integer();
        break;
      case kSegment:
        found.is_segment = true;
        break;
      case kRawData:
        found.raw = field->bytes();
        break;
      case kExternalData:
        read_external_entry(source, field->bytes(), found.place);
        break;
      case kDataLocation:
        found.is_external = field->integer() == kExternalLocation;
        break;
      default:
        break;
    }
  }
  return found;
}

NumberField number_field(uint32_t number, const DType& dtype) {
  if (number == kFloatData) return {number, WireType::fixed32, 32};
  if (number == kDoubleData) return {number, WireType::fixed64, 64};
  // An entry is a packed byte of 2-bit or 4-bit elements, but a single 6-bit one.
  return {number, WireType::varint, dtype.bits() <= 4 ? 8 : dtype.bits()};
}

PayloadPtr typed_payload(Document& document, Range message, uint32_t number, const Tensor& tensor) {
  const NumberField field = number_field(number, tensor.dtype);
  const int64_t count =
      ceil_div(checked_mul(element_count(tensor.shape), tensor.dtype.bits()), field.entry_bits);
  const Tally tally = tally_numbers(document.source, message, field, Counting::kQuick);
  if (count > 0 && tally.most == 0) {
    fail(ErrorKind::kBadInput,
         "{} {} has no data; the file is truncated or was saved without its weights, so fetch or "
         "export it again",
         tensor.dtype.name(), to_string(tensor.shape));
  }
  if (count < tally.fewest || count > tally.most) {
    fail_damaged(fmt::format("{} {} takes {}, but it has {}", tensor.dtype.name(),
                             to_string(tensor.shape), counted(count, "value"),
                             tally.fewest == tally.most
                                 ? std::to_string(tally.most)
                                 : fmt::format("between {} and {}", tally.fewest, tally.most)));
  }
  return numbers_payload(document.source, document.file, message, field, tally, count);
}

PayloadPtr raw_payload(Source& source, Range raw, const Tensor& tensor) {
  if (raw.size != tensor.nbytes()) {
    fail_damaged(fmt::format("{} {} takes {} bytes, but its raw_data has {}", tensor.dtype.name(),
                             to_string(tensor.shape), tensor.nbytes(), raw.size));
  }
  source.seek(raw.offset);
  return source.take(raw.size, tensor.name);
}

Tensor tensor_from(Document& document, Range message, const std::string& name) {
  const Description found = read_description(document.source, message);
  if (found.data_type <= 0) fail_damaged("it has no data type");
  if (found.data_type == kStringType) return string_tensor(document, name, found.shape);
  const auto* type = std::find_if(kDataTypes.begin(), kDataTypes.end(),
                                  [&](const DataType& row) { return row.id == found.data_type; });
  const bool known = type != kDataTypes.end();
  Tensor tensor = described_tensor(
      document, name,
      known ? builtin_dtype(type->dtype) : opaque_dtype(fmt::format("onnx:{}", found.data_type), 8),
      found.shape);
  if (!known) {
    mark_unreadable(tensor, fmt::format("ONNX data type {} is not known", found.data_type));
  } else if (found.is_segment) {
    mark_unreadable(tensor, "it is only a segment of a tensor");
  } else if (found.is_external) {
    tensor.payload = document.external.payload(found.place, tensor.nbytes(), name);
  } else if (found.raw) {
    tensor.payload = raw_payload(document.source, *found.raw, tensor);
  } else {
    tensor.payload = typed_payload(document, message, type->typed_field, tensor);
  }
  return tensor;
}

}  // namespace

std::optional<int> data_type_of(const DType& dtype) {
  for (const DataType& type : kDataTypes) {
    if (type.dtype == dtype.name()) return type.id;
  }
  return {};
}

std::optional<std::string> tensor_name(Source& source, Range message) {
  std::optional<std::string> name;
  for (Fields fields(source, message); const auto field = fields.next();) {
    if (field->number == kName) name = read_name(source, field->bytes());
  }
  return name;
}

Tensor read_tensor(Document& document, Range message, const std::string& name) {
  return validating(name, [&] { return tensor_from(document, message, name); });
}

Tensor described_tensor(const Document& document, std::string name, DType dtype, Shape shape) {
  Tensor tensor{.name = std::move(name),
                .dtype = std::move(dtype),
                .shape = std::move(shape),
                .source = document.origin};
  tensor.layout = Layout::row_major(tensor.shape.size());
  checked_nbytes(tensor);
  return tensor;
}

Tensor string_tensor(const Document& document, std::string name, Shape shape) {
  Tensor tensor =
      described_tensor(document, std::move(name), opaque_dtype("onnx:string", 8), std::move(shape));
  mark_unreadable(tensor, "it holds strings, which have no fixed size");
  return tensor;
}

// In the order of the fields' numbers, so that the reference writer's files come back unchanged.
std::string tensor_header(const Tensor& tensor) {
  std::string header;
  protozero::pbf_writer writer(header);
  for (const int64_t dim : tensor.shape) writer.add_int64(kDims, dim);
  writer.add_int32(kDataType, data_type_of(tensor.dtype).value());
  writer.add_string(kName, tensor.name);
  const uint32_t raw_tag = kRawData << 3 | static_cast<uint32_t>(WireType::length_delimited);
  protozero::add_varint_to_buffer(&header, raw_tag);
  protozero::add_varint_to_buffer(&header, tensor.nbytes());
  return header;
}

}  // namespace tensorctl::onnx
