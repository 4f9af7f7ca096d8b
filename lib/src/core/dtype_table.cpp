#include "core/dtype_table.h"

#include <algorithm>
#include <cassert>
#include <vector>

#include "core/fail.h"
#include "core/ggml_types.h"

namespace tensorctl {
namespace {

using Text = std::string_view;

DTypeRow integer(const char* name, int bits, Text aliases, Text safetensors = {}, int ggml = -1) {
  return {.name = name,
          .kind = DTypeKind::kInteger,
          .bits = bits,
          .aliases = aliases,
          .safetensors = safetensors,
          .is_signed = name[0] != 'u',
          .ggml_id = ggml};
}

DTypeRow floating(const char* name, FloatFormat format, Text aliases, Text safetensors,
                  int ggml = -1) {
  return {.name = name,
          .kind = DTypeKind::kFloat,
          .bits = format.exponent_bits + format.mantissa_bits + (format.sign_bit() != 0 ? 1 : 0),
          .aliases = aliases,
          .safetensors = safetensors,
          .format = format,
          .ggml_id = ggml};
}

DTypeRow complex(const char* name, int bits, Text part, Text aliases, Text safetensors = {}) {
  return {.name = name,
          .kind = DTypeKind::kComplex,
          .bits = bits,
          .aliases = aliases,
          .safetensors = safetensors,
          .part = part};
}

DTypeRow ggml(const GgmlType& type) {
  return {.name = std::string(type.name),
          .kind = DTypeKind::kBlockQuantized,
          .bits = type.block.bytes * 8,
          .block = type.block.elements,
          .ggml_id = type.id};
}

DTypeRow opaque(const char* name, int bits, Text safetensors = {}) {
  return {.name = name, .bits = bits, .safetensors = safetensors};
}

std::vector<DTypeRow> make_table() {
  using enum Specials;
  std::vector<DTypeRow> table = {
      {.name = "bool", .kind = DTypeKind::kBool, .aliases = "boolean", .safetensors = "BOOL"},
      integer("int8", 8, "i8 s8", "I8", 24),
      integer("int16", 16, "i16 torch.short", "I16", 25),
      integer("int32", 32, "i32 s32 torch.int", "I32", 26),
      integer("int64", 64, "i64 torch.long", "I64", 27),
      integer("uint8", 8, "u8", "U8"),
      integer("uint16", 16, "u16", "U16"),
      integer("uint32", 32, "u32", "U32"),
      integer("uint64", 64, "u64", "U64"),
      integer("int4", 4, ""),
      integer("uint4", 4, ""),
      integer("int2", 2, ""),
      integer("uint2", 2, ""),
      floating("float64", {11, 52, 1023, kIeee}, "f64 fp64 double", "F64", 28),
      floating("float32", {8, 23, 127, kIeee}, "f32 fp32 single torch.float", "F32", 0),
      floating("float16", {5, 10, 15, kIeee}, "f16 fp16 half", "F16", 1),
      floating("bfloat16", {8, 7, 127, kIeee}, "bf16", "BF16", 30),
      floating("float8_e4m3fn", {4, 3, 7, kTopIsNan}, "e4m3fn fp8_e4m3fn", "F8_E4M3"),
      floating("float8_e4m3fnuz", {4, 3, 8, kSignIsNan}, "e4m3fnuz fp8_e4m3fnuz", "F8_E4M3FNUZ"),
      floating("float8_e5m2", {5, 2, 15, kIeee}, "e5m2 fp8_e5m2", "F8_E5M2"),
      floating("float8_e5m2fnuz", {5, 2, 16, kSignIsNan}, "e5m2fnuz fp8_e5m2fnuz", "F8_E5M2FNUZ"),
      floating("float8_e8m0fnu", {8, 0, 127, kPowerOfTwo}, "e8m0 e8m0fnu", "F8_E8M0"),
      floating("float4_e2m1fn", {2, 1, 1, kNone}, "e2m1 e2m1fn fp4", "F4"),
      complex("complex32", 32, "float16", "c32 chalf"),
      complex("complex64", 64, "float32", "c64 cfloat", "C64"),
      complex("complex128", 128, "float64", "c128 cdouble"),
  };
  for (const GgmlType& type : kGgmlTypes) table.push_back(ggml(type));
  const std::vector<DTypeRow> carried = {
      // safetensors does not define the bit order of its 6-bit floats, so they are only carried.
      opaque("float6_e2m3fn", 6, "F6_E2M3"),
      opaque("float6_e3m2fn", 6, "F6_E3M2"),
      opaque("bits8", 8),
      opaque("bits16", 16),
      opaque("bits1x8", 8),
      opaque("bits2x4", 8),
      opaque("bits4x2", 8),
      opaque("qint8", 8),
      opaque("quint8", 8),
      opaque("qint32", 32),
      opaque("quint4x2", 8),
      opaque("quint2x4", 8),
  };
  table.insert(table.end(), carried.begin(), carried.end());
  return table;
}

}  // namespace

std::span<const DTypeRow> dtype_table() {
  static const std::vector<DTypeRow> table = make_table();
  return table;
}

DType dtype_of(const DTypeRow& row) {
  // An empty owner: table rows live for ever, and copies touch no reference count.
  return DType(std::shared_ptr<const DTypeRow>(std::shared_ptr<void>(), &row));
}

DType builtin_dtype(std::string_view name) {
  const auto table = dtype_table();
  const auto row =
      std::find_if(table.begin(), table.end(), [&](const DTypeRow& r) { return r.name == name; });
  assert(row != table.end());
  return dtype_of(*row);
}

DType part_of(const DType& dtype) {
  return dtype.kind() == DTypeKind::kComplex ? builtin_dtype(dtype.row().part) : dtype;
}

DType opaque_dtype(std::string name, std::int64_t bits, std::int64_t block) {
  return DType(
      std::make_shared<DTypeRow>(DTypeRow{.name = std::move(name), .bits = bits, .block = block}));
}

void require_values(const DType& dtype, std::string_view job) {
  if (dtype.has_values()) return;
  if (dtype.kind() == DTypeKind::kBlockQuantized) {
    fail(ErrorKind::kUnsupported,
         "{} needs values, but the dtype {} is block-quantized; `ModelSource::dequantize` decodes "
         "it, `ModelConversion::quantize` makes it, and `ModelSource::exclude` leaves a tensor out",
         job, dtype.name());
  }
  fail(ErrorKind::kUnsupported,
       "{} needs values, but the dtype {} is {}; relabel its bytes with `view(dtype)`, or leave it "
       "out with `ModelSource::exclude`",
       job, dtype.name(), to_string(dtype.kind()));
}

}  // namespace tensorctl
