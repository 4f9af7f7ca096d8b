// Casts against values worked out by hand. The interop tests compare with ml_dtypes.
#include <cmath>
#include <limits>

#include "support/checks.h"

namespace tensorctl::test {
namespace {

using enum Overflow;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInf = std::numeric_limits<float>::infinity();

std::string cast_data(const char* from, const std::string& data, const char* to,
                      Overflow policy = kError) {
  const Shape shape = {std::ssize(data) * 8 / parse_dtype(from).bits()};
  return data_of(cast(tensor_of(from, shape, data), parse_dtype(to), {policy}));
}

bool overflows(const char* from, const std::string& data, const char* to) {
  return error_of([&] { cast_data(from, data, to); }).find("overflows") != std::string::npos;
}

TEST_CASE("float64 and int64 are rounded once") {
  // Each lies just above a tie, and rounding to float32 first would land on the tie.
  CHECK(cast_data("f64", f64({1 + 0x1p-8 + 0x1p-40}), "bf16") == u16({0x3f81}));
  CHECK(cast_data("f64", f64({1 + 0x1p-11 + 0x1p-40}), "f16") == u16({0x3c01}));
  CHECK(cast_data("f64", f64({1 + 0x1p-4 + 0x1p-40}), "e4m3fn") == u8({0x39}));
  CHECK(cast_data("f64", f64({0x1p-134 + 0x1p-170}), "bf16") == u16({0x0001}));
  CHECK(cast_data("f64", f64({1.5 - 0x1p-40}), "e8m0") == u8({127}));
  const std::int64_t top = std::int64_t{1} << 60;
  CHECK(cast_data("i64", i64({top + (top >> 8) + 1, -top - (top >> 8) - 1}), "bf16") ==
        u16({0x5d81, 0xdd81}));
  CHECK(cast_data("i64", i64({top + (top >> 24) + 1}), "f32") == u32({0x5d800001}));
  CHECK(cast_data("i32", u32({0x01010001}), "bf16") == u16({0x4b81}));
}

TEST_CASE("ties go to even, except in e8m0") {
  CHECK(cast_data("f32", f32({1 + 0x1p-8F, 1 + 0x3p-8F}), "bf16") == u16({0x3f80, 0x3f82}));
  CHECK(cast_data("f32", f32({0x1p-25F, 0x3p-25F}), "f16") == u16({0, 2}));
  CHECK(cast_data("f32", f32({0.25F, 0.75F, 2.5F, 5}), "e2m1") == u8({0x20, 0x64}));
  CHECK(cast_data("f32", f32({1.5F, 3, 1.49F}), "e8m0") == u8({128, 129, 127}));
}

TEST_CASE("NaN becomes the one canonical NaN") {
  const std::string odd_nan = u32({0xff800001});
  CHECK(cast_data("f32", odd_nan, "f16") == u16({0x7e00}));
  CHECK(cast_data("f32", odd_nan, "bf16") == u16({0x7fc0}));
  CHECK(cast_data("f32", odd_nan, "e4m3fn") == u8({0x7f}));
  CHECK(cast_data("f32", odd_nan, "e5m2") == u8({0x7e}));
  CHECK(cast_data("f32", odd_nan, "e4m3fnuz") == u8({0x80}));
  CHECK(cast_data("f32", odd_nan, "e8m0") == u8({0xff}));
  CHECK(cast_data("f32", odd_nan, "f64") == i64({0x7ff8000000000000}));
  CHECK(cast_data("bf16", u16({0xff81}), "f32") == u32({0x7fc00000}));
  CHECK(cast_data("f32", odd_nan, "f32") == odd_nan);
}

TEST_CASE("NaN and infinity into a type without them overflow") {
  const std::string values = f32({kNan, -kNan, kInf, -kInf});
  for (const Overflow policy : {kSaturate, kAllow}) {
    CHECK(cast_data("f32", values, "e2m1", policy) == u8({0x00, 0xf7}));
    CHECK(cast_data("f32", values, "i8", policy) == u8({0, 0, 127, 128}));
  }
  CHECK(cast_data("f32", values, "e4m3fn", kSaturate) == u8({0x7f, 0x7f, 0x7e, 0xfe}));
  CHECK(cast_data("f32", values, "e4m3fn", kAllow) == u8({0x7f, 0x7f, 0x7f, 0x7f}));
  CHECK(overflows("f32", f32({kNan}), "e2m1"));
  CHECK(overflows("f32", f32({kNan}), "i32"));
  CHECK(overflows("f32", f32({kInf}), "e4m3fn"));
}

TEST_CASE("zero and negatives overflow e8m0") {
  const std::string values = f32({0, -2, 1e-45F});
  CHECK(cast_data("f32", values, "e8m0", kSaturate) == u8({0, 0, 0}));
  CHECK(cast_data("f32", values, "e8m0", kAllow) == u8({0xff, 0xff, 0}));
  CHECK(overflows("f32", f32({0}), "e8m0"));
}

TEST_CASE("integers truncate, wrap and saturate") {
  CHECK(cast_data("f32", f32({-0.9F, 255.9F}), "u8") == u8({0, 255}));
  CHECK(cast_data("f32", f32({3.5F, -8.9F}), "int4") == u8({0x83}));
  CHECK(cast_data("i64", i64({300, -1}), "u8", kAllow) == u8({44, 255}));
  CHECK(cast_data("i64", i64({300, -1}), "u8", kSaturate) == u8({255, 0}));
  CHECK(cast_data("u64", i64({-1}), "i64", kSaturate) ==
        i64({std::numeric_limits<std::int64_t>::max()}));
  CHECK(cast_data("f64", f64({0x1p64, 0x1p63}), "u64", kAllow) ==
        i64({-1, std::numeric_limits<std::int64_t>::min()}));
  CHECK(overflows("f64", f64({0x1p63}), "i64"));
  CHECK_FALSE(overflows("f64", f64({-0x1p63}), "i64"));
}

TEST_CASE("bool and complex") {
  CHECK(cast_data("f32", f32({-0.0F, kNan, 1e-45F}), "bool") == u8({0, 1, 1}));
  CHECK(cast_data("bool", u8({0, 1, 77}), "i8") == u8({0, 1, 1}));
  CHECK(cast_data("bool", u8({77}), "bool") == u8({77}));
  CHECK(cast_data("c64", f32({0, 2, -0.0F, 0}), "bool") == u8({1, 0}));
  CHECK(cast_data("i8", u8({3}), "c64") == f32({3, 0}));
  CHECK(cast_data("c64", f32({1, -2}), "c32") == u16({0x3c00, 0xc000}));
  CHECK(cast_data("c64", f32({1, -2}), "f32", kSaturate) == f32({1}));
  check_contains(error_of([] {
                   cast_data("c64", f32({1, 0, 1.5F, -2}), "f32");
                 }),
                 {"1.5-2j at index 1"});
}

TEST_CASE("the tally counts overflows and flushed values once") {
  const CastOptions options{kAllow, std::make_shared<CastTally>()};
  const Tensor half =
      cast(tensor_of("f32", {5}, f32({1e9F, 1e-9F, -1e-9F, 0, kInf})), parse_dtype("f16"), options);
  CHECK(data_of(half) == data_of(half));
  CHECK(options.tally->overflowed.load() == 1);
  CHECK(options.tally->flushed.load() == 2);
}

TEST_CASE("the error names the first overflow in logical order, in any layout") {
  std::vector<float> values(size_t{600} * 600, 1);
  values[599] = 7e4F;
  values[600] = 8e4F;
  const Tensor tensor = tensor_of("f32", {600, 600}, f32(values));
  for (const char* tag : {"ab", "ba", "Ba7b"}) {
    const Tensor stored = repack(tensor, {.to = Layout::from_tag(tag)});
    check_contains(error_of([&] { data_of(cast(stored, parse_dtype("f16"))); }),
                   {"tensor 't'", "70000 at index 0,599", "saturate", "allow"});
  }
}

TEST_CASE("padding is never cast") {
  const Tensor junk = from_physical(tensor_of("f32", {4}, f32({1, 2, 4, 1e30F})),
                                    Layout::from_tag("A4a"), Shape{3});
  CHECK(data_of(cast(junk, parse_dtype("u8"))) == u8({1, 2, 4, 0}));
  const Tensor scales = cast(junk, parse_dtype("e8m0"));
  CHECK(data_of(scales) == u8({127, 128, 129, 0}));
  CHECK(data_of(cast(scales, parse_dtype("f32"))) == f32({1, 2, 4, 0}));
}

}  // namespace
}  // namespace tensorctl::test
