#include "npy/descr.h"

#include <array>

#include "common/word_lists.h"
#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/strings.h"

namespace tensorctl {
namespace {

using Kind = Literal::Kind;

constexpr std::string_view kPrefix = "numpy:";

struct Number {
  std::string_view dtype;
  std::string_view codes;  // the first is the one that is written
};

constexpr std::array<Number, 14> kNumbers = {{
    {"bool", "b1 ?"},
    {"int8", "i1 b"},
    {"int16", "i2 h"},
    {"int32", "i4 i"},
    {"int64", "i8 q l"},
    {"uint8", "u1 B"},
    {"uint16", "u2 H"},
    {"uint32", "u4 I"},
    {"uint64", "u8 Q L"},
    {"float16", "f2 e"},
    {"float32", "f4 f"},
    {"float64", "f8 d"},
    {"complex64", "c8 F"},
    {"complex128", "c16 D"},
}};

[[noreturn]] void fail_unknown(std::string_view descr) {
  fail(ErrorKind::kBadInput,
       "unknown dtype {} in the npy header; expected a NumPy type such as '<f4'", quote(descr));
}

NumpyType opaque(std::string_view descr, int64_t bytes) {
  return {opaque_dtype(std::string(kPrefix) + std::string(descr), checked_mul(bytes, 8))};
}

NumpyType with_objects(std::string_view descr) {
  NumpyType type = opaque(descr, 0);
  type.has_objects = true;
  return type;
}

// A field is (name, type) or (name, type, shape).
NumpyType record_type(const Literal& fields) {
  int64_t bytes = 0;
  for (const Literal& field : fields.items) {
    if (field.items.size() < 2 || field.items.size() > 3) fail_unknown(fields.source);
    const NumpyType type = numpy_type(field.items[1]);
    if (type.has_objects) return with_objects(fields.source);
    Shape shape;
    if (field.items.size() == 3) {
      const Literal& repeats = field.items[2];
      for (const Literal& n : repeats.kind == Kind::kTuple ? repeats.items : std::vector{repeats}) {
        if (n.kind != Kind::kInteger) fail_unknown(fields.source);
        shape.push_back(n.number);
      }
    }
    bytes = checked_add(bytes, checked_mul(type.dtype.bits() / 8, element_count(shape)));
  }
  return opaque(fields.source, bytes);
}

}  // namespace

NumpyType numpy_type(std::string_view code) {
  const bool has_order = code.size() > 1 && std::string_view("<>=|").find(code[0]) != code.npos;
  const std::string_view body = code.substr(has_order ? 1 : 0);
  for (const Number& number : kNumbers) {
    if (body == number.dtype || is_among(body, number.codes)) {
      return {builtin_dtype(number.dtype), code[0] == '>'};
    }
  }
  if (body == "f1") return {builtin_dtype("float8_e5m2")};  // as ml_dtypes saves it
  if (body.starts_with('O')) return with_objects(code);
  if (body.empty()) fail_unknown(code);

  const char kind = body[0];
  const bool is_time = kind == 'M' || kind == 'm';
  const size_t unit = is_time && body.ends_with(']') ? body.find('[') : body.npos;
  const int64_t count = parse_integer(body.substr(1, unit - 1)).value_or(-1);
  const bool long_double = (kind == 'f' && (count == 12 || count == 16)) ||
                           (kind == 'c' && (count == 24 || count == 32));
  const bool any_size = std::string_view("SaUV").find(kind) != body.npos && count >= 0;
  if (!any_size && !long_double && !(is_time && count == 8)) fail_unknown(code);
  NumpyType type = opaque(code, checked_mul(count, kind == 'U' ? 4 : 1));
  type.is_void = kind == 'V';
  return type;
}

NumpyType numpy_type(const Literal& descr) {
  if (descr.kind == Kind::kList) return record_type(descr);
  if (descr.kind != Kind::kString) fail_unknown(descr.source);
  return numpy_type(descr.text());
}

std::optional<std::string> descr_of(const DType& dtype) {
  for (const Number& number : kNumbers) {
    if (number.dtype != dtype.name()) continue;
    return fmt::format("'{}{}'", dtype.bits() == 8 ? '|' : '<', split(number.codes, ' ')[0]);
  }
  if (!dtype.name().starts_with(kPrefix)) return {};
  const std::string descr = dtype.name().substr(kPrefix.size());
  std::string literal = descr.starts_with('[') ? descr : "'" + descr + "'";
  try {
    // Anyone can name an opaque dtype, so it must prove to be what it says.
    const NumpyType type = numpy_type(parse_literal(literal));
    if (!type.has_objects && dtype.block() == 1 && type.dtype.bits() == dtype.bits()) {
      return literal;
    }
  } catch (const Error&) {
    return {};
  }
  return {};
}

}  // namespace tensorctl
