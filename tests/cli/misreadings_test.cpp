// Ordinary files that are easily taken for something else.
#include <fmt/core.h>

#include "builders/torch.h"
#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

TEST_CASE_FIXTURE(Sandbox, "files end to end are not taken for the first") {
  write("legacy.pt", torch::checkpoint(torch::view_of(0, {6}, {1})));
  output("tensorctl convert legacy.pt -o zip.pt; tensorctl convert legacy.pt -o zip.npz");
  for (const std::string name : {"legacy.pt", "zip.pt", "zip.npz"}) {
    output(fmt::format("cat {0} {0} >two.{0}", name));
    refuses("tensorctl inspect two." + name, {"end to end"});
    refuses("cat two." + name + " | tensorctl convert", {"end to end"});
  }
  write("dcp/__0_0.distcp", read("zip.pt"));
  refuses("tensorctl convert dcp", {"torch.distributed.checkpoint"});
  refuses("tensorctl convert dcp/__0_0.distcp", {"torch.distributed.checkpoint"});
}

TEST_CASE_FIXTURE(Sandbox, "a checkpoint that was never gathered") {
  write("m.safetensors", safetensors_file({{"module.a.weight", "F32", "[0]", ""},
                                           {"module.a.bias", "F32", "[2]", f32({1, 2})}}));
  notes("tensorctl convert m.safetensors -o m.pt", {"ZeRO-3", "optimizer files"});
  notes("tensorctl check m.pt", {"ZeRO-3", "optimizer files"});
  refuses("tensorctl convert m.pt m.safetensors", {"ZeRO", "--consolidate"});
}

TEST_CASE_FIXTURE(Sandbox, "a trainer's best score may be infinite, and a weight may not") {
  const auto with = [&](const std::string& name, std::uint32_t bits) {
    write("m.safetensors", safetensors_file({{name, "F32", "[]", u32({bits})}}));
    return run("tensorctl check m.safetensors");
  };
  const Result score = with("callbacks.ModelCheckpoint.kth_value", 0x7f800000);
  CHECK(score.status == 0);
  check_contains(score.err, {"note", "kth_value"});
  CHECK(with("callbacks.ModelCheckpoint.kth_value", 0x7fc00000).status == 1);
  CHECK(with("state_dict.best", 0x7f800000).status == 1);
  CHECK(with("temperature", 0x7f800000).status == 1);
}

TEST_CASE_FIXTURE(Sandbox, "many exact names cost no more than one") {
  std::vector<Stored> tensors;
  std::string options;
  tensors.reserve(100'000);
  for (int i = 0; i < 100'000; ++i)
    tensors.push_back({fmt::format("layer.{}", i), "U8", "[]", "x"});
  for (int i = 0; i < 2000; ++i) options += fmt::format(" -t layer.{}", i * 50);
  write("m.safetensors", safetensors_file(tensors));
  // The cap is on CPU time, and twenty times what this needs.
  CHECK(output(fmt::format("ulimit -t {}; tensorctl inspect m.safetensors --json{} | wc -l",
                           kSanitized ? 100 : 5, options)) == "2000\n");
}

TEST_CASE_FIXTURE(Sandbox, "names cannot turn a line around, and are cut between characters") {
  write("m.safetensors", safetensors_file({{"a\\u202eb", "U8", "[]", "x"}}));
  check_contains(output("tensorctl inspect m.safetensors"), {"a\\u202eb"});
  for (const std::string lead : {"", "x", "xx"}) {
    const Result result = run("tensorctl inspect m.safetensors -t " + lead + repeated("权重", 200));
    check_contains(result.err, {"权重"});
    CHECK(result.err.find("\\x") == std::string::npos);
  }
}

TEST_CASE_FIXTURE(Sandbox, "pictures and text are not raw bytes") {
  write("x.npy", npy_file("|u1", "(4,)", "abcd"));
  output("tensorctl plot x.npy -o x.png");
  output("cat x.png | tensorctl convert --in-dtype u8 | tensorctl diff - x.png");
  output(
      "tensorctl convert x.png --in-dtype u8 --in-shape $(stat -c %s x.png) --format raw | cmp - "
      "x.png");
  CHECK(output("cat x.png | tensorctl convert --in-format raw --in-dtype u8 --format raw") ==
        read("x.png"));
  notes("printf 1,2,3,4 | tensorctl convert --in-dtype u8", {"--in-format"});
}

TEST_CASE_FIXTURE(Sandbox, "a slice says that it undoes a layout") {
  write("x.npy", npy_file("|i1", "(1, 3, 1, 2)", counting(1, 6)));
  output("tensorctl repack x.npy --to nChw4c -o x.tensor");
  CHECK(notes("tensorctl convert x.tensor --slice 0:1 --format raw", {"row-major", "aBcd4b"}) ==
        counting(1, 6));
}

TEST_CASE_FIXTURE(Sandbox, "three axes are a batch of one for TensorRT's layouts") {
  write("x.npy", npy_file("|i1", "(3, 1, 2)", counting(1, 6)));
  CHECK(output("tensorctl repack x.npy --to chw4 --format raw") == u8({1, 3, 5, 0, 2, 4, 6, 0}));
}

TEST_CASE_FIXTURE(Sandbox, "narrow floats are written so that wider readers get their value") {
  write("x.npy", npy_file("<f4", "(1,)", f32({0.09375})));
  for (const std::string dtype : {"e4m3fn", "e5m2", "bf16", "f16"}) {
    CHECK(output("tensorctl convert x.npy --format csv --dtype " + dtype) == "0.09375\n");
    CHECK(output("tensorctl convert x.npy --format json --dtype " + dtype) == "[0.09375]\n");
  }
}

TEST_CASE_FIXTURE(Sandbox, "a NaN on one side leaves no cosine") {
  write("a.csv", "1,nan,3\n");
  write("b.csv", "1,2,3\n");
  CHECK(output("(tensorctl diff a.csv b.csv --json || true) | jq .cosine") == "null\n");
  CHECK(output("tensorctl diff a.csv a.csv --json | jq '.cosine > 0.999'") == "true\n");
}

TEST_CASE_FIXTURE(Sandbox, "pandas' and R's row labels are not data") {
  for (const std::string table :
       {",a,b\n0,1.5,2.5\n", ",0,1\n0,1.5,2.5\n", "\"\",\"a\",\"b\"\n\"1\",1.5,2.5\n",
        "\"a\",\"b\"\n\"1\",1.5,2.5\n", "\"a\" \"b\"\n\"1\" 1.5 2.5\n",
        ",a,b\r\nfirst,1.5,2.5\r\n"}) {
    write("x.csv", table);
    CHECK(notes("tensorctl convert x.csv --format json | jq -c .", {"label"}) == "[[1.5,2.5]]\n");
  }
}

TEST_CASE_FIXTURE(Sandbox, "MATLAB's and Fortran's numbers") {
  write("x.csv", "1+2i,3-4i\n");
  CHECK(output("tensorctl convert x.csv --in-dtype complex64 --format raw") == f32({1, 2, 3, -4}));
  write("x.txt", "1.5D+03 2.0D-01\n");
  CHECK(output("tensorctl convert x.txt --format raw") == f64({1500, 0.2}));
  write("x.txt", "1.5E+03 3.14-114\n");
  refuses("tensorctl convert x.txt", {"Fortran", "3.14-114"});
}

}  // namespace
}  // namespace tensorctl::test
