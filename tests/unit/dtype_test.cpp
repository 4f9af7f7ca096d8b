#include "core/element_text.h"
#include "core/scalar.h"
#include "support/checks.h"

namespace tensorctl::test {
namespace {

TEST_CASE("dtypes are found by every spelling") {
  const std::vector<std::pair<std::string, std::string>> spellings = {
      {"f32", "float32"},
      {"FP16", "float16"},
      {"half", "float16"},
      {"bf16", "bfloat16"},
      {"torch.BFloat16", "bfloat16"},
      {"torch.float", "float32"},
      {"torch.long", "int64"},
      {"i8", "int8"},
      {"U8", "uint8"},
      {"F8_E4M3", "float8_e4m3fn"},
      {"f8_e5m2", "float8_e5m2"},
      {"e4m3fn", "float8_e4m3fn"},
      {"F4", "float4_e2m1fn"},
      {"C64", "complex64"},
      {"BOOL", "bool"},
      {"Q4_K", "q4_k"},
      {"F6_E2M3", "float6_e2m3fn"}};
  for (const auto& [typed, canonical] : spellings) CHECK(parse_dtype(typed).name() == canonical);
  for (const DTypeSummary& summary : list_dtypes()) {
    CHECK(parse_dtype(summary.dtype.name()) == summary.dtype);
    for (const std::string& alias : summary.aliases) CHECK(parse_dtype(alias) == summary.dtype);
  }
}

TEST_CASE("an ambiguous or unknown dtype is refused with the likely choices") {
  check_contains(error_of([] { parse_dtype("float"); }), {"ambiguous", "float32", "float64"});
  check_contains(error_of([] { parse_dtype("int"); }), {"ambiguous", "int32", "int64"});
  check_contains(error_of([] { parse_dtype("fp8"); }), {"float8_e4m3fn", "float8_e5m2"});
  check_contains(error_of([] { parse_dtype("f4"); }), {"float32", "float4_e2m1fn"});
  check_contains(error_of([] { parse_dtype("I4"); }), {"int32", "int4"});
  check_contains(error_of([] { parse_dtype("bflaot16"); }), {"unknown", "bfloat16"});
  check_contains(error_of([] { parse_dtype("float8_e4m3"); }), {"unknown", "float8_e4m3fn"});
}

TEST_CASE("any other name with a width is opaque") {
  const DType posit = parse_dtype("posit16", 16);
  CHECK(posit.kind() == DTypeKind::kOpaque);
  CHECK(posit == parse_dtype("posit16", 16));
  CHECK(posit != parse_dtype("posit16", 32));
  CHECK(parse_dtype("f32", 32).name() == "float32");
  check_contains(error_of([] { parse_dtype("f32", 16); }), {"float32 takes 32 bits"});
}

TEST_CASE("ranges are those that the formats' definitions give") {
  const auto row = [](const char* name) { return parse_dtype(name).row(); };
  const auto highest = [&](const char* name) {
    return decode_real(row(name), row(name).format.max_code());
  };
  CHECK(highest("float16") == 65504);
  CHECK(highest("e4m3fn") == 448);
  CHECK(highest("e4m3fnuz") == 240);
  CHECK(highest("e5m2") == 57344);
  CHECK(highest("e5m2fnuz") == 57344);
  CHECK(highest("e8m0") == 0x1p127L);
  CHECK(highest("e2m1") == 6);
  CHECK(decode_real(row("e4m3fn"), 1) == 0x1p-9L);
  CHECK(decode_real(row("e4m3fnuz"), 1) == 0x1p-10L);
  CHECK(decode_real(row("e5m2fnuz"), 1) == 0x1p-17L);
  CHECK(decode_real(row("e8m0"), 0) == 0x1p-127L);
  CHECK(decode_real(row("int4"), 0xf) == -1);
  CHECK(decode_real(row("int2"), 2) == -2);
}

TEST_CASE("every narrow value is shown as text that reads back as itself") {
  for (const char* name : {"bf16", "f16", "e4m3fn", "e4m3fnuz", "e5m2", "e8m0", "e2m1"}) {
    const DTypeRow row = parse_dtype(name).row();
    std::int64_t wrong = 0;
    for (std::uint64_t code = 0; code <= row.mask(); ++code) {
      const std::string text = format_real(row, code);
      CastCounts counts;
      const auto back = encode_real(row, parse_number(text).value(), Overflow::kAllow, counts);
      wrong += text != "nan" && back != code ? 1 : 0;
    }
    CHECK_MESSAGE(wrong == 0, name);
  }
  CHECK(format_real(parse_dtype("bf16").row(), 0x4049) == "3.14");
  CHECK(format_real(parse_dtype("e4m3fn").row(), 0x7e) == "448");
}

TEST_CASE("devices") {
  CHECK(to_string(parse_device("CUDA:1")) == "cuda:1");
  CHECK(parse_device("cuda:0") != parse_device("cuda:1"));
  CHECK(parse_device("cuda") != parse_device("cuda:0"));
  for (const char* bad : {"", "cuda:", "cuda:-1", ":0", "cuda:0:1", "../x", "cuda:99999999999"}) {
    check_contains(error_of([&] { parse_device(bad); }), {"not a device"});
  }
}

TEST_CASE("names are shown safely and ordered naturally") {
  CHECK(printable("a\tb\n\x1b[0m\xff\xc3\xa9\xc2\x9b") ==
        "a\\tb\\n\\x1b[0m\\xff\xc3\xa9\\xc2\\x9b");
  CHECK(json_string("a\"\\\n\x01\xff") == R"("a\"\\\n\u0001\\xff")");
  CHECK(natural_less("layer2.w", "layer10.a"));
  CHECK(natural_less("a", "a1"));
  CHECK(natural_less("a01", "a1") != natural_less("a1", "a01"));
  CHECK_FALSE(natural_less("a10", "a9"));
  CHECK(with_commas(1204) == "1,204");
  CHECK(with_commas(-123456) == "-123,456");
}

}  // namespace
}  // namespace tensorctl::test
