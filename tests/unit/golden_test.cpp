// Files of version 1 of the .tensor format, which every release must read. They are never written
// again: a new version gets a new folder.
#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

struct Golden {
  std::string description;  // name, dtype, bits, shape, layout, device and codec
  std::string data;         // in that layout
};

void check_golden(const std::string& name, const std::vector<Golden>& expected,
                  const std::vector<MetadataEntry>& metadata = {}) {
  const std::string file = "tests/data/v1/" + name + ".tensor";
  const Pipe pipe(read_project_file(file));
  for (const std::string& path : {project_path(file), pipe.path()}) {
    INFO(name, " from ", path);
    const Bundle bundle = load(path);
    CHECK(bundle.metadata == metadata);
    REQUIRE(bundle.tensors.size() == expected.size());
    for (size_t i = 0; i < expected.size(); ++i) {
      const Tensor& t = bundle.tensors[i];
      CHECK(t.name + " " + t.dtype.name() + " " + std::to_string(t.dtype.bits()) + " " +
                to_string(t.shape) + " " + t.layout.tag() + " " + to_string(t.device) + " " +
                t.origin().codec ==
            expected[i].description);
      CHECK((data_of(t) == expected[i].data));
    }
  }
}

TEST_CASE("version 1: plain") {
  check_golden("plain",
               {{"w float32 32 [2,3] ab cuda:1 ", f32({1, -2, 0.5, 0, 1e30F, -0.25})},
                {"step int64 64 []  cpu ", i64({100})},
                {"empty bfloat16 16 [0,4] ab cpu ", ""},
                {"é\"\\\t uint8 8 [2,2] ba mps ", u8({1, 3, 2, 4})}},
               {{"note", "two\nlines"}, {"sizes", R"([1,{"a":null}])", true}});
}

TEST_CASE("version 1: blocked") {
  check_golden("blocked", {{"x int8 8 [1,3,1,2] aBcd4b cpu ", u8({1, 3, 5, 0, 2, 4, 6, 0})},
                           {"texture uint8 8 [2,3] abcD4d cpu ", u8({1, 2, 3, 0, 4, 5, 6, 0})}});
}

TEST_CASE("version 1: packed") {
  check_golden("packed", {{"nibbles int4 4 [3] a cpu ", u8({0xf1, 0x08})},
                          {"pairs uint2 2 [5] a cpu ", u8({0xe4, 0x01})},
                          {"floats float4_e2m1fn 4 [1,2] ab cpu ", u8({0xf2})}});
}

TEST_CASE("version 1: opaque") {
  check_golden("opaque", {{"p posit24 24 [2] a cpu ", counting(1, 6)},
                          {"s numpy:<U1 32 [1] a cpu ", u32({'a'})},
                          {"q q4_0 144 [32] a cpu ", counting(1, 18)}});
}

// The first was written to a file and has "stored"; the second to a pipe, and has not. In
// both, `w` is in two rotated planes, one stored and one coded, and `mask` is in two chunks.
TEST_CASE("version 1: compressed") {
  std::vector<std::uint16_t> weights(1000);
  std::uint32_t state = 1;
  for (std::uint16_t& weight : weights) {
    state = state * 1103515245 + 12345;
    weight = 0x3f00 | (state >> 16 & 0x80ff);
  }
  const std::vector<Golden> expected = {
      {"w bfloat16 16 [1000] a cpu zstd", bytes(weights)},
      {"mask bool 8 [3000000] a cpu zstd", repeated(u8({1, 0, 0}), 1'000'000)},
      {"few uint8 8 [3] a cpu zstd", "abc"}};
  check_golden("compressed", expected);
  check_golden("streamed", expected);
}

TEST_CASE("version 1: concatenated") {
  check_golden("concatenated",
               {{"w uint8 8 [2] a cpu ", "ab"}, {"w.1 uint8 8 [3] a cpu zstd", "cde"}},
               {{"part", "first"}});
}

TEST_CASE("version 1: the short form") {
  check_golden("short",
               {{"n float16 16 [1,2,1,2] acdb cuda:0 ", u16({0x3c00, 0x4000, 0x4200, 0x4400})}});
}

}  // namespace
}  // namespace tensorctl::test
