// Bringing a model up on a device: runtimes' files, dumps and explanations.
#include <fmt/core.h>

#include "builders/edge.h"
#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

struct OnDevice : Sandbox {
  std::string values(const std::string& command) const {
    return output("tensorctl " + command + " | tensorctl print --json | jq -c .values");
  }

  // The status must be 1.
  std::string diff(const std::string& words, const std::string& filter) const {
    const Result result = run("tensorctl diff --json " + words + " | jq -c '" + filter + "'");
    INFO(words, ": ", result.err);
    CHECK(result.status == 1);
    return result.out;
  }
};

TEST_CASE_FIXTURE(OnDevice, "a quantized model's input and output") {
  write("m.tflite",
        flat::tflite(
            {flat::tflite_tensor("in", 9, {1, 3}, {{4, flat::quantization({1.0F / 255}, {-128})}})},
            {}, {0}));
  CHECK(
      output("tensorctl inspect m.tflite --metadata --json | jq -c .metadata.inputs") ==
      R"([{"name":"in","dtype":"int8","shape":[1,3],"scale":0.003921568859368563,"zero_point":-128}])"
      "\n");
  write("p.npy", npy_file("|u1", "(3,)", u8({0, 128, 255})));
  CHECK(values("eval 'round(x / 255 / 0.003921568859368563) - 128' p.npy --dtype int8") ==
        "[-128,0,127]\n");
  write("out.raw", u8({0x80, 0, 0x7f}));
  write("ref.npy", npy_file("<f4", "(3,)", f32({0, 0.5, 0.99609375})));
  check_contains(diff("out.raw ref.npy --in-dtype i8 --explain", ".explanation"),
                 {R"("cause":"affine")", "scale 0.00390625", "zero point -128", "offset of 0.5"});
  refuses("tensorctl diff out.raw ref.npy",
          {"out.raw", "3 bytes", "may have 8 bits (int8 or uint8)", "--in-dtype"});
}

TEST_CASE_FIXTURE(OnDevice, "where no cause fits, --explain tells rounding from a fault") {
  output(
      "tensorctl eval 'randn(1, 4, 8, 8)' -o e.npy; tensorctl convert e.npy --dtype f16 -o h.raw; "
      "tensorctl eval 'round(x * 20) + 100' e.npy --dtype u8 | tensorctl repack --to nhwc -o "
      "q.raw");
  const std::string half = "h.raw e.npy --in-dtype f16 --explain";
  check_contains(run("tensorctl diff " + half).out,
                 {"only rounding-sized error remains (SNR 7", "--min-snr 70 accepts it"});
  CHECK(diff(half, ".explanation") == "null\n");
  output("tensorctl diff --min-snr 70 " + half);
  check_contains(run("tensorctl diff q.raw e.npy --in-dtype i8 --explain").out,
                 {"no single cause", "--from nhwc", "--in-dtype uint8"});

  // One wrong value in a million leaves 60 dB.
  output(
      "tensorctl eval 'arange(1000000) * 0.0 + 1' -o ones.npy; "
      "tensorctl eval 'where(arange(1000000) == 7, 0, x)' ones.npy -o hole.npy");
  check_contains(run("tensorctl diff hole.npy ones.npy --explain").out, {"no single cause"});
}

TEST_CASE_FIXTURE(OnDevice, "--explain names padding, and the refusal of its size leads there") {
  output("tensorctl eval 'randn(1, 6, 3, 10)' -o e.npy");
  for (const auto& [layout, fault] :
       {std::pair{"abcD8d", "rows are padded from 10 to 16 elements"},
        std::pair{"aBcd16b", "NHWC, with the channels padded from 6 to 16"},
        std::pair{"aBcd4b", "axis 1 is padded from 6 to 8, and stored in blocks of 4"},
        std::pair{"aBcd2b", "axis 1 is stored in blocks of 2"}}) {
    const std::string dump = std::string(layout) + ".raw";
    output("tensorctl repack e.npy -o " + dump + " --to " + layout);
    check_contains(diff(dump + " e.npy --in-dtype f32 --explain", ".explanation"), {fault, layout});
  }
  refuses("tensorctl diff abcD8d.raw e.npy --explain", {"padded", "--in-dtype float32"});
}

TEST_CASE_FIXTURE(OnDevice, "--explain finds the scale of clipped codes, and says that they are") {
  output(
      "tensorctl eval 'randn(1000) * 3 + 2' -o e.npy; "
      "tensorctl eval 'round(x / 0.04)' e.npy --dtype i8 --overflow saturate -o q.raw");
  const std::string dump = "q.raw e.npy --in-dtype i8 --explain";
  check_contains(diff(dump, ".explanation"),
                 {"scale 0.04 and the zero point 0", "outside -5.12 to 5.08 were clipped"});
  output("tensorctl eval 'round(x / 0.2)' e.npy --dtype i8 -o whole.raw");
  CHECK(diff("whole.raw e.npy --in-dtype i8 --explain", ".explanation.detail")
            .ends_with("* 0.2'\"\n"));
  check_contains(diff(dump + " --min-snr 10", ".explanation"), {"scale 0.04 and the zero point 0"});
}

TEST_CASE_FIXTURE(OnDevice, "TFLite's constants: scales, names, sparse and damaged ones") {
  write("m.bin",
        flat::tflite(
            {flat::tflite_tensor("w", 9, {2, 2}, {{4, flat::quantization({0.5, 2}, {1, -1}, 1)}}),
             flat::tflite_tensor("", 2, {2}, {{4, flat::quantization({1, 3}, {0, 0}, 3)}}),
             flat::tflite_tensor("w", 5, {1})},
            {u8({1, 2, 3, 4}), u32({5, 6}), "text"}));
  CHECK(values("convert m.bin --dequantize -t w -t subgraph0.tensor1") ==
        "[[0,6],[1,10]]\n[5,18]\n");
  notes("tensorctl convert m.bin -t w -o w.npy", {"scales stay behind", "--dequantize"});
  refuses("tensorctl convert m.bin -o m.npz", {"'w.1'", "strings"});
  write("s.tflite", flat::sparse_tflite());
  CHECK(values("convert s.tflite") == "[[0,0,1,2],[3,4,0,0]]\n");
  refuses("tensorctl convert s.tflite --format npy -f -o s.tflite", {"would lose the rest"});
  write("bad.tflite", flat::sparse_tflite({2, 0}));
  refuses("tensorctl inspect bad.tflite", {"'s'", "sparse indices"});
  write("short.tflite", flat::tflite({flat::tflite_tensor("w", 0, {2})}, {"abcd"}));
  refuses("tensorctl inspect short.tflite", {"'w'", "takes 8 bytes"});
}

TEST_CASE_FIXTURE(OnDevice, "a program's external tensors come from the .ptd beside it") {
  output("mkdir d");
  write("d/m.pte", flat::pte({2, 2}, u8({1, 0}), {}));
  refuses("tensorctl print d/m.pte", {"'t'", ".ptd"});
  write("d/m.ptd", flat::ptd({2, 2}, u8({1, 0}), f32({1, 2, 3, 4})));
  for (const std::string path : {"d/m.pte", "d/m.ptd", "d"})
    CHECK(values("convert " + path) == "[[1,3],[2,4]]\n");
  write("d/m.ptd", flat::ptd({1}, u8({0}), f32({1, 2}), 9));
  CHECK(output("tensorctl print d/m.ptd") == "[1+2j]\n");
  refuses("tensorctl print d/m.pte", {"'t'", "another .ptd"});
  write("d/m.ptd", flat::ptd({1}, u8({0}), f32({1}), 6, {{{3, flat::Tables{}}}}));
  refuses("tensorctl print d/m.pte", {"d/m.ptd", "ExecuTorch 0.6"});
}

TEST_CASE_FIXTURE(OnDevice,
                  "a folder's pictures are taken only on request, or where there is nothing else") {
  output("mkdir d; tensorctl eval 'uint8(ones(2, 2))' -o d/logo.png");
  const std::string names = " --json | jq -r .name";
  CHECK(output("tensorctl inspect d" + names) == "logo\n");
  write("d/model.safetensors", safetensors_file({{"w", "U8", "[1]", "a"}}));
  CHECK(output("tensorctl inspect d" + names) == "w\n");
  CHECK(output("tensorctl inspect d --in-format png" + names) == "logo\n");
  output("tensorctl convert d -o copy/; cmp d/logo.png copy/logo.png");
  refuses("tensorctl eval 'uint8(ones(3, 9, 9))' -o c.png", {"[3,9,9]", "--to hwc"});
  refuses("tensorctl eval 'ones(9, 9)' -o c.png", {"float32", "--dtype"});
}

TEST_CASE_FIXTURE(OnDevice, "dumps take their shapes from the reference") {
  output(
      "tensorctl eval 'reshape(arange(6.), 1, 2, 3)' -o a.npy; tensorctl eval 'int16(arange(4))' "
      "-o b.npy;"
      "tensorctl convert b.npy a.npy -o ref.npz; mkdir raw bin");
  for (const std::string kind : {"raw", "bin"}) {
    write(fmt::format("{0}/a.{0}", kind), f32({0, 1, 2, 3, 4, 5}));
    write(fmt::format("{0}/b.{0}", kind), u16({0, 1, 2, 3}));
    CHECK(output("tensorctl diff " + kind + " ref.npz") == "2 tensors: 2 equal\n");
    output("tensorctl diff ref.npz " + kind + " --in-format raw --slice ...,1:");
  }
  write("moved.bin", f32({0, 3, 1, 4, 2, 5}));
  check_contains(diff("moved.bin a.npy --explain", ".explanation"),
                 {R"("cause":"layout")", "order 0,2,1", "--from acb"});
  output("tensorctl diff - a.npy --from acb <moved.bin");
  output(
      "tensorctl repack a.npy --to NC4HW4 -o padded.raw; tensorctl diff padded.raw a.npy --from "
      "NC4HW4");
  write("big.raw", u16({0, 0x100, 0x200, 0x300}));
  CHECK(diff("big.raw b.npy --explain", ".explanation.cause") == "\"byte_order\"\n");
  output("tensorctl diff big.raw b.npy --in-endian big");
  refuses("tensorctl diff big.raw raw/b.raw", {"neither side", "--in-dtype"});
}

TEST_CASE_FIXTURE(OnDevice, "SNR, relative gaps and units in the last place") {
  write("e.safetensors", safetensors_file({{"z", "F32", "[2]", f32({6, 8})},
                                           {"m", "F32", "[2]", f32({1, 0})},
                                           {"a", "F32", "[2]", f32({1, 2})}}));
  write("a.safetensors", safetensors_file({{"z", "F32", "[2]", f32({6, 9})},
                                           {"m", "F16", "[2]", u16({0x3c03, 0x8002})},
                                           {"a", "F32", "[2]", u32({0x3f800000, 0x7fc00000})}}));
  const std::string pair = "a.safetensors e.safetensors ";
  CHECK(diff(pair + "-t z", "[.snr_db, .max_rel, .max_ulp]") == "[20,0.125,1048576]\n");
  CHECK(diff(pair + "-t m", "[.max_rel * 1024, .max_ulp]") == "[3,3]\n");
  CHECK(diff(pair + "-t a --min-snr 0", "[.snr_db, .cosine, .status]") ==
        "[null,null,\"differs\"]\n");
  CHECK(diff(pair + "--min-snr 20.5", ".status") == "\"differs\"\n\"close\"\n\"differs\"\n");
  output("tensorctl diff " + pair + "--exclude a --min-snr 20 --min-cosine 0.998");
  CHECK(diff(pair + "--sort file", ".name") == "\"z\"\n\"m\"\n\"a\"\n");
  CHECK(diff(pair + "--sort snr", ".name") == "\"a\"\n\"z\"\n\"m\"\n");
  check_contains(run("tensorctl diff " + pair + "--sort file").out, {"first: z at [1]"});
  refuses("tensorctl diff " + pair + "--min-snr 20 --atol 1", {"--atol"});
}

}  // namespace
}  // namespace tensorctl::test
