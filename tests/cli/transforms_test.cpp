// repack, convert and view: the rules that the commands add to the library.
#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

struct Weights : Sandbox {
  Weights() {
    write("x.npy", npy_file("|u1", "(1, 3, 1, 2)", counting(1, 6)));
    write("m.safetensors", safetensors_file({{"ids", "I64", "[2]", i64({1, 2})},
                                             {"conv", "F32", "[1,2,1,2]", f32({1, 2, 3, 4})},
                                             {"bias", "F32", "[1]", f32({5})},
                                             {"step", "F32", "[]", f32({1001})}}));
  }

  // "name dtype shape layout; ..." of what the command writes.
  std::string summary(const std::string& command) const {
    std::string text;
    for (const Tensor& tensor : load(write("result", output(command))).tensors) {
      text += tensor.name + " " + tensor.dtype.name() + " " + to_string(tensor.shape) + " " +
              tensor.layout.tag() + "; ";
    }
    return text;
  }

  std::string dtypes(const std::string& options) const {
    std::string text;
    for (const Tensor& tensor :
         load(write("result", output("tensorctl convert m.safetensors " + options))).tensors) {
      text += tensor.dtype.name() + " ";
    }
    return text;
  }
};

TEST_CASE_FIXTURE(Weights, "which tensors --dtype takes") {
  CHECK(dtypes("--dtype bf16") == "int64 bfloat16 bfloat16 float32 ");
  CHECK(dtypes("--dtype bf16 --keep 'b*'") == "int64 bfloat16 float32 float32 ");
  CHECK(dtypes("--dtype f64 --cast-all --keep bias") == "float64 float64 float32 float64 ");
  CHECK(dtypes("--dtype f16 -t ids") == "float16 ");
  CHECK(dtypes("--dtype f16 -t step") == "float16 ");
  CHECK(dtypes("--dtype i8 --exclude ids") == "int8 int8 float32 ");
  check_contains(run("tensorctl convert m.safetensors --dtype bf16").err,
                 {"1 non-float tensor, 1 scalar"});
  check_contains(run("tensorctl convert m.safetensors --dtype bf16 --keep 'B*'").err,
                 {"'B*' matches no tensor"});
  refuses("tensorctl convert m.safetensors --dtype i32", {"several kinds", "--cast-all"});
  refuses("tensorctl convert m.safetensors --dtype f16 --keep '*'", {"applies to no tensor"});
  refuses("tensorctl convert m.safetensors --dtype f16 -t ids -t step", {"applies to no tensor"});
  refuses("tensorctl convert x.npy --dtype float", {"ambiguous", "float32"});
  refuses("tensorctl convert x.npy --dtype q8_0", {"block-quantized"});
}

TEST_CASE_FIXTURE(Weights, "tensors of another rank pass through, unless none fits") {
  const std::string command = "tensorctl repack m.safetensors --to channels-last";
  CHECK(summary(command) ==
        "ids int64 [2] a; conv float32 [1,2,1,2] acdb; bias float32 [1] a; step float32 [] ; ");
  check_contains(run(command).err, {"3 tensors of another rank"});
  refuses(command + " -t bias -o o.tensor", {"m.safetensors", "'bias'", "rank 4 or 5", "[1]"});
  refuses("tensorctl repack x.npy --permute 0,1,1,2", {"x.npy", "not a permutation"});
  refuses("tensorctl repack x.npy --permute 1,0", {"needs rank 2"});
  refuses("tensorctl repack x.npy --dtype f32", {"--to, --from or --permute"});
}

TEST_CASE_FIXTURE(Weights, "only .tensor and sidecars record a layout") {
  CHECK(summary("tensorctl repack x.npy --to nChw4c --format npy") ==
        "result uint8 [1,1,1,2,4] abcde; ");
  output("tensorctl repack x.npy --to nChw4c -o b.tensor");
  CHECK(summary("tensorctl convert b.tensor") == "x uint8 [1,3,1,2] aBcd4b; ");
  const Result logical = run("tensorctl convert b.tensor --format npy");
  CHECK(logical.out == output("tensorctl convert x.npy --format npy"));
  check_contains(logical.err, {"logical"});
  refuses("tensorctl convert b.tensor -o o.raw", {"b.tensor", "'x'", "repack --to"});
  output("tensorctl convert b.tensor -o o.raw --sidecar");
  CHECK(read("o.raw") == u8({1, 3, 5, 0, 2, 4, 6, 0}));
  CHECK(output("tensorctl convert o.raw") == read("b.tensor"));
}

TEST_CASE_FIXTURE(Weights, "--from reads the array as a physical form") {
  CHECK(summary("tensorctl repack x.npy --from nhwc") == "x uint8 [1,2,3,1] abcd; ");
  CHECK(output("tensorctl repack x.npy --from nhwc --format raw") == u8({1, 3, 5, 2, 4, 6}));
  write("f.npy", npy_file("|u1", "(2, 3)", u8({1, 4, 2, 5, 3, 6}), true));
  CHECK(output("tensorctl repack f.npy --from ba --format raw") == u8({1, 4, 2, 5, 3, 6}));
  CHECK(output("tensorctl repack f.npy --from A3a --logical-shape 5 --format raw") ==
        counting(1, 5));

  output(
      "tensorctl repack x.npy --to nChw4c -o b.npy; tensorctl repack x.npy --to nChw4c -o "
      "b.tensor");
  CHECK(output("tensorctl repack b.npy --from nChw4c --logical-shape 1,3,1,2 --format raw") ==
        counting(1, 6));
  CHECK(output("tensorctl repack b.tensor --from nChw4c --format raw") == counting(1, 6));
  refuses("tensorctl repack b.npy --from nChw4c", {"b.npy", "--logical-shape"});
  refuses("tensorctl repack x.npy --from nChw4c", {"x.npy", "--logical-shape"});
  refuses("tensorctl repack b.npy --from nChw4c --logical-shape 1,5,1,2",
          {"stored as [1,2,1,2,4]"});
  refuses("tensorctl repack b.tensor --from nhwc", {"records the layout aBcd4b"});
}

TEST_CASE_FIXTURE(Weights, "axis letters show how the input was read") {
  check_contains(run("tensorctl repack x.npy --to nhwc").err, {"n=1 c=3 h=1 w=2", "--from"});
  CHECK(run("tensorctl repack x.npy --from nchw --to nhwc").err.empty());
  CHECK(run("tensorctl repack x.npy --to nhwc -q").err.empty());
}

TEST_CASE_FIXTURE(Weights, "from, slice, permute, cast and to, in that order") {
  CHECK(output("tensorctl repack x.npy --from nhwc --slice '0,:,1:,0' --permute 1,0 --dtype f32 "
               "--to aB3b --pad-value -0.5 --format raw") == f32({3, 4, -0.5, 5, 6, -0.5}));
  refuses("tensorctl repack x.npy --to nChw4c --pad-value 256", {"uint8 cannot hold"});
  refuses("tensorctl repack x.npy --to nChw4c --pad-value 0.5", {"uint8 cannot hold"});
  CHECK(output("tensorctl convert x.npy --slice '...,::-1' --format raw") ==
        u8({2, 1, 4, 3, 6, 5}));
}

TEST_CASE_FIXTURE(Weights, "--dry-run prints the plan and writes nothing") {
  check_contains(
      output("tensorctl repack x.npy --to nChw4c --dtype f16 -o o.tensor --dry-run"),
      {"o.tensor", "float16 [1,3,1,2], layout aBcd4b", "gather", "cast uint8 to float16"});
  CHECK(files() == "m.safetensors x.npy");
  refuses("tensorctl convert x.npy --dtype bf16 -o o.npy --dry-run", {"npy has no dtype bfloat16"});
}

TEST_CASE_FIXTURE(Weights, "view relabels") {
  CHECK(summary("tensorctl view x.npy --dtype bf16") == "x bfloat16 [1,3,1,1] abcd; ");
  CHECK(summary("tensorctl view x.npy --dtype int2") == "x int2 [1,3,1,8] abcd; ");
  CHECK(summary("tensorctl view x.npy --dtype rgb --bits 24 --shape -1") == "x rgb [2] a; ");
  CHECK(summary("tensorctl view m.safetensors -t step --dtype u8") == "step uint8 [4] a; ");
  CHECK(summary("tensorctl view x.npy --slice :,:0 --dtype u16") == "x uint16 [1,0,1,1] abcd; ");
  const std::string blocked = "tensorctl repack x.npy --to nChw4c | tensorctl view --dtype ";
  CHECK(summary(blocked + "i8") == "x int8 [1,3,1,2] aBcd4b; ");
  CHECK(summary(blocked + "f32") == "x float32 [1,1,1,2,1] abcde; ");
  CHECK(output(blocked + "f32 --format raw") == u8({1, 3, 5, 0, 2, 4, 6, 0}));
  refuses("tensorctl view x.npy --dtype f32", {"x.npy", "'x'", "16 bits", "multiple of 32"});
  refuses("tensorctl view x.npy --shape 4", {"must hold 6 elements"});
  refuses("tensorctl view x.npy --dtype posit16", {"unknown dtype", "bits"});
}

TEST_CASE_FIXTURE(Weights, "opaque dtypes are moved but never computed with") {
  output("tensorctl view x.npy --dtype rgb --bits 24 --shape 2 -o rgb.tensor");
  CHECK(output("tensorctl repack rgb.tensor --slice ::-1 --to A3a --format raw") ==
        u8({4, 5, 6, 1, 2, 3, 0, 0, 0}));
  refuses("tensorctl nonzero rgb.tensor", {"rgb.tensor", "'x'", "opaque"});
  output("tensorctl view x.npy --dtype F6_E2M3 --shape 2,4 -o six.safetensors");
  refuses("tensorctl repack six.safetensors --to ba", {"6 bits"});
}

TEST_CASE_FIXTURE(Weights, "--device relabels") {
  output("tensorctl convert x.npy --device cuda:1 -o d.tensor");
  CHECK(to_string(load(path("d.tensor")).tensors[0].device) == "cuda:1");
  check_contains(run("tensorctl convert d.tensor --format npy").err, {"records no device"});
}

}  // namespace
}  // namespace tensorctl::test
