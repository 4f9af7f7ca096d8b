#include "support/checks.h"

namespace tensorctl::test {
namespace {

std::string tag_of(const char* name, size_t rank) {
  const std::optional<Layout> layout = LayoutName(name).for_rank(rank);
  return layout ? layout->tag() : "does not fit";
}

std::string repacked(const Tensor& tensor, const char* name) {
  const Layout layout = LayoutName(name).for_rank(tensor.shape.size()).value();
  return data_of(repack(tensor, {.to = layout}));
}

TEST_CASE("every name gives its tag") {
  const std::vector<std::pair<const char*, std::string>> rank_4 = {{"row-major", "abcd"},
                                                                   {"contiguous", "abcd"},
                                                                   {"column-major", "dcba"},
                                                                   {"Fortran", "dcba"},
                                                                   {"channels-last", "acdb"},
                                                                   {"channels_last", "acdb"},
                                                                   {"width-packed", "abcd"},
                                                                   {"texture-width", "abcD4d"},
                                                                   {"texture-height", "abCd4c"},
                                                                   {"texture-channels", "aBcd4b"},
                                                                   {"int8-4w", "abcD4d"},
                                                                   {"int8-4c", "acdB4b"},
                                                                   {"int8-4c1w", "acBd4b"},
                                                                   {"int8-4w4c", "acDB4d4b"},
                                                                   {"int8-4h4w", "abCD4c4d"},
                                                                   {"chw2", "aBcd2b"},
                                                                   {"CHW4", "aBcd4b"},
                                                                   {"chw16", "aBcd16b"},
                                                                   {"chw32", "aBcd32b"},
                                                                   {"hwc8", "acdB8b"},
                                                                   {"hwc16", "acdB16b"},
                                                                   {"nchw", "abcd"},
                                                                   {"NHWC", "acdb"},
                                                                   {"nChw8c", "aBcd8b"},
                                                                   {"NCHW4c", "aBcd4b"},
                                                                   {"hwio", "cdba"},
                                                                   {"OIhw16i16o", "ABcd16b16a"},
                                                                   {"abcd8B", "aBcd8b"},
                                                                   {"ABcd4b16a4b", "ABcd4b16a4b"}};
  for (const auto& [name, tag] : rank_4) CHECK(tag_of(name, 4) == tag);
  CHECK(tag_of("channels-last", 5) == "acdeb");
  CHECK(tag_of("ndhwc", 5) == "acdeb");
  CHECK(tag_of("dhwc8", 5) == "acdeB8b");
  CHECK(tag_of("cdhw32", 5) == "aBcde32b");
  CHECK(tag_of("hwc", 3) == "bca");
  CHECK(tag_of("row-major", 0).empty());
  for (const char* name : {"channels-last", "nhwc", "acdb", "aBcd4b"}) {
    CHECK(tag_of(name, 3) == "does not fit");
  }
  CHECK(tag_of("texture-width", 5) == "does not fit");
}

TEST_CASE("the worked table of strides and texture extents") {
  const auto check = [](const Shape& shape, const char* name, const char* tag, const Shape& want) {
    const LayoutName named(name);
    const Layout layout = named.for_rank(shape.size()).value();
    CHECK(layout.tag() == tag);
    const auto texels = named.texture_extents(shape);
    CHECK((texels ? Shape(texels->begin(), texels->end()) : strides(shape, layout).value()) ==
          want);
  };
  check({2, 3, 5, 7}, "height-packed", "abdc", {105, 35, 1, 5});
  check({2, 3, 5, 7}, "channels-packed", "acdb", {105, 1, 21, 3});
  check({3, 5, 7}, "channels-packed", "bca", {1, 21, 3});
  check({5, 7}, "channels-packed", "ab", {7, 1});
  check({2, 2, 3, 5, 7}, "channels-packed", "abdec", {210, 105, 1, 21, 3});
  check({2, 3, 5, 7}, "texture-height", "abCd4c", {7, 2, 6});
  check({7}, "texture-channels", "aBcd4b", {7, 1, 1});
  CHECK(element_count(physical_shape({7}, Layout::from_tag("aBcd4b"))) == 28);
  CHECK(physical_shape({20, 17, 3, 3}, Layout::from_tag("ABcd4b16a4b")) ==
        Shape{2, 2, 3, 3, 4, 16, 4});
}

TEST_CASE("the worked examples of payloads") {
  const Tensor tensor = tensor_of("u8", {2, 2, 3}, counting(1, 12));
  CHECK(repacked(tensor, "channels-packed") == u8({1, 7, 2, 8, 3, 9, 4, 10, 5, 11, 6, 12}));
  CHECK(repacked(tensor, "texture-width") ==
        u8({1, 2, 3, 0, 4, 5, 6, 0, 7, 8, 9, 0, 10, 11, 12, 0}));
  // int4 [2,3] holding 1..6, first element lowest.
  const Tensor nibbles = tensor_of("int4", {2, 3}, u8({0x21, 0x43, 0x65}));
  CHECK(repacked(nibbles, "ba") == u8({0x41, 0x52, 0x63}));
  CHECK(repacked(nibbles, "aB4b") == u8({0x21, 0x03, 0x54, 0x06}));
}

TEST_CASE("a malformed layout says what is wrong") {
  const auto refusal = [](const char* text) { return error_of([&] { LayoutName{text}.text(); }); };
  check_contains(refusal("aab"), {"'a' comes twice"});
  check_contains(refusal("abd"), {"'d' is not among its 3 axes (abc)"});
  check_contains(refusal("ab8"), {"block size and a letter"});
  check_contains(refusal("ab0b"), {"positive block size"});
  check_contains(refusal("ab8c"), {"'c' is not among"});
  check_contains(refusal("ab8bb"), {"block size and a letter"});
  check_contains(refusal("ab99999999999999999999b"), {"block size"});
  check_contains(refusal("nhwx"), {"unknown layout", "ncdhw"});
  check_contains(refusal("nchwo"), {"unknown layout"});
  check_contains(refusal("chanels-last"), {"did you mean channels-last"});
}

TEST_CASE("sizes that overflow are refused") {
  const std::int64_t big = std::int64_t{1} << 40;
  check_contains(error_of([&] { element_count({big, big}); }), {"64 bits"});
  check_contains(error_of([&] { element_count({0, big, big}); }), {"64 bits"});
  check_contains(error_of([] { physical_shape({1}, Layout::from_tag("A4294967296a4294967296a")); }),
                 {"64 bits"});
  check_contains(error_of([] { Layout::row_major(27); }), {"limit of 26"});
}

TEST_CASE("slices follow NumPy") {
  const Tensor row = tensor_of("u8", {10}, counting(0, 10));
  const auto take = [&](const char* text) {
    return data_of(repack(row, {.slice = parse_slice(text)}));
  };
  CHECK(take("2:8:2") == u8({2, 4, 6}));
  CHECK(take("-3:") == u8({7, 8, 9}));
  CHECK(take("::-3") == u8({9, 6, 3, 0}));
  CHECK(take("7:-100:-4") == u8({7, 3}));
  CHECK(take("5:2").empty());
  CHECK(take("-1") == u8({9}));
  CHECK(take("::-9223372036854775808") == u8({9}));
  CHECK(sliced_shape({2, 3, 4}, parse_slice("None,...,1")) == Shape{1, 2, 3});
  check_contains(error_of([&] { take("10"); }), {"index 10 is outside axis 0"});
  check_contains(error_of([&] { take("0,0"); }), {"indexes 2 axes"});
  for (const char* bad : {"::0", "a", "1:2:3:4", "1,,2"}) {
    check_contains(error_of([&] { take(bad); }), {"malformed"});
  }
}

TEST_CASE("block-quantized tensors move only as whole blocks") {
  const std::string data = Random(1).bytes(size_t{4} * 34);
  const Tensor blocks = tensor_of("q8_0", {2, 64}, data);
  CHECK(data_of(repack(blocks, {.slice = parse_slice(":,32:")})) ==
        data.substr(34, 34) + data.substr(102));
  CHECK(data_of(repack(blocks, {.slice = parse_slice("1")})) == data.substr(68));
  for (const char* bad : {":,1:33", ":,:16", ":,0", ":,::2", "0,0"}) {
    check_contains(error_of([&] { repack(blocks, {.slice = parse_slice(bad)}); }),
                   {"blocks of 32"});
  }
  check_contains(error_of([&] { repack(blocks, {.to = Layout::from_tag("ba")}); }), {"row-major"});
}

}  // namespace
}  // namespace tensorctl::test
