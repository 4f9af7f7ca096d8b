// inspect, group, nonzero, dtypes and layouts.
#include <cmath>

#include "support/sandbox.h"
#include "tensorctl/text.h"

namespace tensorctl::test {
namespace {

struct Files : Sandbox {
  Files() {
    write("x.npy", npy_file("<f4", "(2, 3)", f32({-0.0F, 1, NAN, 3, 0, 0})));
    write("m.safetensors", safetensors_file({{"l10", "F32", "[]", f32({1})},
                                             {"l2", "U8", "[4]", u8({0, 7, 0, 7})},
                                             {"a\\tb", "F32", "[0]", ""}}));
  }
};

TEST_CASE_FIXTURE(Files, "inspect") {
  CHECK(output("tensorctl inspect m.safetensors") ==
        "name  dtype    shape  layout  device  size\n"
        "a\\tb  float32  [0]    a       cpu      0 B\n"
        "l2    uint8    [4]    a       cpu      4 B\n"
        "l10   float32  []     -       cpu      4 B\n"
        "3 tensors, 5 elements, 8 B\n");
  CHECK(output("tensorctl repack x.npy --to ba | tensorctl inspect --json") ==
        R"({"file":"-","name":"x","dtype":"float32","shape":[2,3],"layout":"ba",)"
        R"("physical_shape":[3,2],"strides":[1,2],"device":"cpu","nbytes":24})"
        "\n");
  check_contains(output("tensorctl repack x.npy --to aB4b | tensorctl inspect --json"),
                 {R"("physical_shape":[2,1,4],"strides":null)", R"("nbytes":32)"});
  write("o.npy", npy_file("|O", "(2,)", "a pickle"));
  check_contains(output("tensorctl inspect o.npy --json"), {R"("unreadable":"an array of Python)"});
}

TEST_CASE_FIXTURE(Files, "reports carry on past a bad input, and end with 2") {
  write("short.npy", npy_file("<f4", "(2,)", "abc"));
  for (const std::string command : {"inspect --json", "group --json", "nonzero --count"}) {
    const Result result = run("tensorctl " + command + " short.npy missing.npy x.npy");
    CHECK(result.status == 2);
    check_contains(result.err, {"short.npy", "5 bytes missing", "missing.npy"});
    check_contains(result.out, {command[0] == 'n' ? "x\t3" : R"("name":"x")"});
  }
  refuses("cat short.npy | tensorctl inspect", {"truncated", "'tensor'"});
  refuses("tensorctl inspect x.npy > /dev/full", {"standard output"});
}

TEST_CASE_FIXTURE(Files, "selection") {
  CHECK(output("tensorctl nonzero --count -t 'l*' --exclude l10 m.safetensors") == "2\n");
  CHECK(output("tensorctl nonzero --count -t '[l]2' -t '[x]' m.safetensors x.npy") ==
        "l2\t2\nx\t3\n");
  write("[w].npy", npy_file("|u1", "()", "a"));
  CHECK(output("tensorctl nonzero --count -t '[w]' '[w].npy'") == "1\n");
  refuses("tensorctl inspect m.safetensors -t l3", {"m.safetensors", "'l3'", "did you mean 'l2'"});
  refuses("tensorctl convert x.npy | tensorctl convert -t y -o o.tensor", {"'y'", "'x'"});
  refuses("tensorctl inspect x.npy --exclude '*'", {"leaves no tensor"});
}

TEST_CASE_FIXTURE(Files, "a name never becomes a formula") {
  write("=A1.npy", npy_file("|u1", "()", "a"));
  CHECK(output("tensorctl nonzero --names --count =A1.npy; tensorctl unique --names =A1.npy") ==
        "\\x3dA1\t1\n\\x3dA1\t97\n");
}

TEST_CASE_FIXTURE(Files, "wide characters and accents keep a table's columns in line") {
  output(
      "for name in 权重 abcd e\u0301xyz; do printf 1 | tensorctl convert "
      "--in-format csv --rename \".*=$name\"; done > wide.tensor");
  check_contains(output("tensorctl inspect wide.tensor"),
                 {"\n权重  int64", "\nabcd  int64", "\ne\u0301xyz  int64"});
  CHECK(shortened("模型的第一层权重", 9) == "模…层权重");
  CHECK(shortened("model.layers.0.weight", 12) == "mode….weight");
}

TEST_CASE_FIXTURE(Files, "a long list in the metadata is cut short in the table only") {
  output(
      "(printf '%-1023s\\n' \"$(jq -nc '{format: \"tensor\", version: 1, metadata: {k: "
      "[range(200)]}, tensors: []}')\") > t");
  check_contains(output("tensorctl inspect t --metadata"),
                 {"[0,1,2,", " ... (691 B; --json shows all)"});
  CHECK(output("tensorctl inspect t --metadata --json | jq '.metadata.k | add'") == "19900\n");
}

TEST_CASE_FIXTURE(Files, "raw integers are not taken for a safetensors header") {
  write("ids.bin", i64({101, '\n', '{', 7}));
  CHECK(output("tensorctl nonzero --count ids.bin --in-dtype i64") == "4\n");
}

TEST_CASE_FIXTURE(Files, "group") {
  output("tensorctl convert x.npy --device cuda:0 -o g.tensor");
  CHECK(output("tensorctl group m.safetensors g.tensor x.npy") ==
        "device  dtype    tensors  size  share\n"
        "cpu     float32        3  28 B  50.0%\n"
        "cpu     uint8          1   4 B   7.1%\n"
        "cuda:0  float32        1  24 B  42.9%\n"
        "3 groups, 5 tensors, 56 B\n");
  CHECK(output("tensorctl group x.npy m.safetensors g.tensor --by shape --json | sed -n 1p") ==
        R"({"shape":[2,3],"count":2,"nbytes":48,"indices":[0,4],"tensors":)"
        R"([{"file":"x.npy","name":"x"},{"file":"g.tensor","name":"x"}]})"
        "\n");
  refuses("tensorctl group x.npy --by size", {"--by", "dtype"});
}

TEST_CASE_FIXTURE(Files, "nonzero as text, in logical order whatever the layout") {
  const std::string lines = "0\t1\n0\t2\n1\t0\n";
  CHECK(output("tensorctl nonzero x.npy") == lines);
  output("tensorctl repack x.npy --to Ba2b --pad-value 9 -o b.tensor");
  CHECK(output("tensorctl nonzero b.tensor") == lines);
  CHECK(output("tensorctl nonzero b.tensor --count") == "3\n");
  CHECK(output("tensorctl nonzero m.safetensors") == "l10\nl2\t1\nl2\t3\n");
  CHECK(output("tensorctl nonzero m.safetensors --no-names") == "\n1\n3\n");
  CHECK(output("tensorctl nonzero m.safetensors --count") == "l10\t1\nl2\t2\na\\tb\t0\n");
  CHECK(output("tensorctl nonzero x.npy --json --limit 1") ==
        R"({"file":"x.npy","name":"x","index":[0,1]})"
        "\n");
}

TEST_CASE_FIXTURE(Files, "nonzero as a tensor") {
  output(
      "tensorctl nonzero x.npy -o i.npy; cat m.safetensors | tensorctl nonzero -o i.safetensors");
  const Tensor indices = load(path("i.npy")).tensors[0];
  CHECK(indices.shape == Shape{3, 2});
  CHECK(data_of(indices) == i64({0, 1, 0, 2, 1, 0}));
  const Bundle several = load(path("i.safetensors"));
  CHECK(several.tensors[0].shape == Shape{1, 0});
  CHECK(data_of(several.tensors[1]) == i64({1, 3}));
  CHECK(several.tensors[2].shape == Shape{0, 1});
}

TEST_CASE_FIXTURE(Files, "dtypes and layouts") {
  check_contains(
      output("tensorctl dtypes --json"),
      {R"({"name":"float8_e4m3fn","kind":"float","bits":8,)", R"("lowest":-448,"highest":448)",
       R"("name":"q4_0","kind":"block-quantized","bits":144,"block":32)"});
  check_contains(output("tensorctl layouts"), {"channels-last", "texture-width", "cdhw32"});
  check_contains(
      output("tensorctl layouts --shape 2,3,5,7 --json"),
      {R"("name":"height-packed","layout":"abdc","physical_shape":[2,3,7,5],"strides":[105,35,1,5])",
       R"("layout":"abCd4c","physical_shape":[2,3,2,7,4],"strides":null,"texture_extents":[7,2,6])"});
}

TEST_CASE_FIXTURE(Files, "usage errors") {
  refuses("tensorctl", {"--help"});
  refuses("tensorctl inspekt x.npy", {"inspekt"});
  refuses("tensorctl inspect x.npy --bogus", {"--bogus", "tensorctl inspect --help"});
  refuses("tensorctl inspect x.npy --threads 0", {"--threads"});
  refuses("tensorctl convert x.npy --dtype f16 --dtype f32", {"twice"});
  refuses("tensorctl inspect", {"empty"});
  refuses("tensorctl inspect x.npy --in-dtype f16", {"contradicts", "float32"});
  refuses("tensorctl inspect x.npy --in-shape 3,2", {"contradicts", "[2,3]"});
  refuses("tensorctl inspect x.npy --in-endian big", {"contradicts"});
  check_contains(output("tensorctl -q --threads 1 inspect x.npy --in-dtype f32 --in-shape -1,3"),
                 {"[2,3]"});
}

}  // namespace
}  // namespace tensorctl::test
