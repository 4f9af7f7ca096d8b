// Small inputs on which other tools have failed people.
#include <cmath>
#include <fstream>

#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

TEST_CASE_FIXTURE(Sandbox, "a tensor far larger than the memory cap is cast and transposed") {
  // Random bytes of 1 to 127 are finite float32 values.
  std::string row = Random(1).bytes(1 << 20);
  for (char& byte : row) byte = static_cast<char>((byte & 0x3f) + 1);
  write("row", row);
  output("for i in $(seq 160); do cat row; done > big.raw");
  const std::string in = " big.raw --in-dtype f32 --in-shape 10240,-1 --threads 2 --format raw";
  // Each MiB is 64 rows of 4,096 values. None has the lower half 0x8000 or more, so all round down.
  std::string halves;
  for (size_t at = 0; at < row.size(); at += 4) halves += row.substr(at + 2, 2);
  write("halves", halves);
  CHECK(output("(cap_memory 65536; tensorctl convert --dtype bf16" + in + ") | cksum") ==
        output("for i in $(seq 160); do cat halves; done | cksum"));
  std::ofstream transposed(path("transposed"), std::ios::binary);
  for (size_t column = 0; column < 4096; ++column) {
    std::string values;
    for (size_t i = 0; i < 64; ++i) values += row.substr((i * 4096 + column) * 4, 4);
    transposed << repeated(values, 160);
  }
  transposed.close();
  CHECK(output("(cap_memory 65536; tensorctl repack --permute 1,0" + in + ") | cksum") ==
        output("cksum < transposed"));
}

TEST_CASE_FIXTURE(Sandbox, "a piped cast needs no temporary file, and a full disk leaves nothing") {
  write("m.safetensors",
        safetensors_file({{"w", "F32", "[16777216]", std::string(64 << 20, '\x3f')}}));
  CHECK(output("cat m.safetensors | TMPDIR=/missing tensorctl convert --dtype bf16 | "
               "TMPDIR=/missing tensorctl nonzero --count") == "16777216\n");
  refuses("ulimit -f 1000; tensorctl convert m.safetensors --dtype bf16 -o o.tensor",
          {"o.tensor", "cannot write"});
  refuses("tensorctl convert m.safetensors -o /dev/full", {"No space left"});
}

TEST_CASE_FIXTURE(Sandbox, "Fortran order") {
  write("f.npy", npy_file("|u1", "(2, 3)", u8({1, 4, 2, 5, 3, 6}), true));
  CHECK(output("tensorctl convert f.npy --format safetensors") ==
        safetensors_with_header(R"({"f":{"dtype":"U8","shape":[2,3],"data_offsets":[0,6]}} )",
                                counting(1, 6)));
  CHECK(output("tensorctl convert f.npy --format raw") == counting(1, 6));
}

TEST_CASE_FIXTURE(Sandbox, "bfloat16 and float8 in npy") {
  write("b.npy", npy_file("<V2", "(4,)", u16({0, 0x3f80, 0x4000, 0x4040})));
  const Result result = run("tensorctl convert b.npy --dtype f32 --format raw");
  CHECK(result.out == f32({0, 1, 2, 3}));
  check_contains(result.err, {"note", "bfloat16"});
  write("e.npy", npy_file("<f1", "(1,)", u8({0x3e})));
  CHECK(output("tensorctl convert e.npy --dtype f32 --format raw") == f32({1.5}));
  write("v.npy", npy_file("<V1", "(1,)", u8({0x3c})));
  refuses("tensorctl convert v.npy --dtype f32 --format raw", {"v.npy", "opaque"});
  CHECK(output("tensorctl convert v.npy --in-dtype e4m3fn --dtype f32 --format raw") == f32({1.5}));
}

TEST_CASE_FIXTURE(Sandbox, "a scalar viewed as bytes and back") {
  write("s", short_form(R"("dtype":"bf16","shape":[])", "ab"));
  output(
      "tensorctl view s --dtype u8 -o u.tensor; tensorctl view u.tensor --dtype bf16 --shape '' -o "
      "s.tensor");
  CHECK(load(path("u.tensor")).tensors[0].shape == Shape{2});
  const Tensor back = load(path("s.tensor")).tensors[0];
  CHECK(back.shape.empty());
  CHECK(data_of(back) == "ab");
}

TEST_CASE_FIXTURE(Sandbox, "float16 overflow") {
  write("x.npy", npy_file("<f4", "(6,)", f32({1, 65519, 65520, 1e30F, 1e-8F, -INFINITY})));
  const std::string command = "tensorctl convert x.npy --dtype f16 ";
  refuses(command + "-o o.npy", {"x.npy", "'x'", "65520 at index 2", "saturate", "allow"});
  const Result allowed = run(command + "--overflow allow --format raw");
  CHECK(allowed.out == u16({0x3c00, 0x7bff, 0x7c00, 0x7c00, 0, 0xfc00}));
  check_contains(allowed.err, {"2 values overflowed", "1 nonzero value became zero"});
  CHECK(output(command + "--overflow saturate --format raw") ==
        u16({0x3c00, 0x7bff, 0x7bff, 0x7bff, 0, 0xfc00}));
}

TEST_CASE_FIXTURE(Sandbox, "casts round and do not truncate") {
  write("x.npy", npy_file("<f4", "(3,)", f32({3.14F, 1.01953125F}) + u32({0x7f800001})));
  CHECK(output("tensorctl convert x.npy --dtype bf16 --format raw") ==
        u16({0x4049, 0x3f82, 0x7fc0}));
}

TEST_CASE_FIXTURE(Sandbox, "float8 overflow") {
  write("x.npy", npy_file("<f4", "(4,)", f32({448, 464, 465, -1000})));
  const std::string command = "tensorctl convert x.npy --dtype float8_e4m3fn --format raw ";
  refuses(command, {"465 at index 2"});
  CHECK(output(command + "--overflow allow") == u8({0x7e, 0x7e, 0x7f, 0x7f}));
  CHECK(output(command + "--overflow saturate") == u8({0x7e, 0x7e, 0x7e, 0xfe}));
}

TEST_CASE_FIXTURE(Sandbox, "scales are not dropped by a plain cast") {
  write("m.safetensors",
        safetensors_file({{"w.weight_scale_inv", "F32", "[1,1]", f32({0.5})},
                          {"w.weight", "F8_E4M3", "[2,2]", u8({0x38, 0x40, 0xb8, 0x7e})}}));
  refuses("tensorctl convert m.safetensors --dtype bf16 -o o.tensor", {"'w.weight'", "scale"});
  refuses("tensorctl convert m.safetensors -t w.weight --dtype f32 -o o.npy", {"scale"});
  CHECK(output("tensorctl convert m.safetensors -t w.weight --dtype f32 --cast-all --format raw") ==
        f32({1, 2, -1, 448}));
}

TEST_CASE_FIXTURE(Sandbox, "--dequantize applies a scale, and removes it") {
  write("m.safetensors",
        safetensors_file({{"w.weight", "F8_E4M3", "[2,2]", u8({0x38, 0x40, 0xb8, 0x7e})},
                          {"w.weight_scale_inv", "F32", "[1,1]", f32({0.5})}}));
  const std::string expected = f32({0.5, 1, -0.5, 224});
  CHECK(output("tensorctl convert m.safetensors --dequantize --format raw") == expected);
  CHECK(output("cat m.safetensors | tensorctl convert --dequantize -t w.weight --format raw") ==
        expected);
}

TEST_CASE_FIXTURE(Sandbox, "input for a device") {
  write("ids.npy", npy_file("<i8", "(1, 3)", i64({1, 2, 3})));
  CHECK(output("tensorctl convert ids.npy --dtype int32 --format raw") == u32({1, 2, 3}));
  write("ids.npy", npy_file("<i8", "(1, 3)", i64({1, std::int64_t{1} << 31, 3})));
  refuses("tensorctl convert ids.npy --dtype int32 -o ids.raw", {"2147483648 at index 0,1"});
}

TEST_CASE_FIXTURE(Sandbox, "channels last") {
  write("x.npy", npy_file("|u1", "(1, 3, 2, 2)", counting(0, 12)));
  CHECK(output("tensorctl repack x.npy --to nhwc --dtype f32 --format raw") ==
        f32({0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11}));
}

TEST_CASE_FIXTURE(Sandbox, "blocked channels") {
  write("x.npy", npy_file("|i1", "(1, 3, 1, 2)", counting(1, 6)));
  output("tensorctl repack x.npy --to nChw4c -o b.raw");
  CHECK(read("b.raw") == u8({1, 3, 5, 0, 2, 4, 6, 0}));
  CHECK(output("tensorctl repack b.raw --in-dtype i8 --from nChw4c --logical-shape 1,3,1,2 "
               "--format raw") == counting(1, 6));
}

TEST_CASE_FIXTURE(Sandbox, "axes of size 1") {
  for (const auto& [shape, layout] :
       {std::pair("(1, 2, 3)", "channels-packed"), std::pair("(2, 1, 3)", "height-packed")}) {
    write("x.npy", npy_file("|u1", shape, counting(1, 6)));
    const std::string command = "tensorctl repack x.npy --to " + std::string(layout);
    const Result result = run(command + " --format raw");
    CHECK(result.out == counting(1, 6));
    check_contains(result.err, {"no byte moves", "--from"});
    output(command + " | tensorctl repack --to row-major -f -o back.tensor");
    const Tensor back = load(path("back.tensor")).tensors.at(0);
    CHECK(back.shape == parse_shape(shape));
    CHECK(back.layout.tag() == "abc");
    CHECK(data_of(back) == counting(1, 6));
  }
}

TEST_CASE_FIXTURE(Sandbox, "metadata of every kind survives every transform, in order") {
  for (const std::string metadata : {R"({"x":"1","format":"pt"})", "{}", "null", ""}) {
    write("m.safetensors", safetensors_file({{"w", "F32", "[1,2]", f32({1, 2})}}, metadata));
    CHECK(output("tensorctl repack m.safetensors --to ba | tensorctl view --dtype i32 | "
                 "tensorctl convert --dtype f64 --format safetensors | tensorctl inspect "
                 "--metadata --json") ==
          R"({"file":"-","metadata":)" + (metadata.size() > 4 ? metadata : "{}") + "}\n");
  }
}

TEST_CASE_FIXTURE(Sandbox, "not weights at all") {
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases = {
      {"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
       {"Git LFS", "git lfs pull"}},
      {"\n<!DOCTYPE html><title>404</title>", {"HTML", "URL"}},
      {std::string(5000, '\0'), {"zeros", "fetch it again"}},
      {"\x89HDF\r\n\x1a\n", {"HDF5"}},
      {"\x1f\x8b\x08", {"gzip -dc"}},
      {"", {"empty"}}};
  for (auto [content, words] : cases) {
    write("model.safetensors", content);
    words.emplace_back("model.safetensors");
    refuses("tensorctl inspect model.safetensors", words);
  }
}

}  // namespace
}  // namespace tensorctl::test
