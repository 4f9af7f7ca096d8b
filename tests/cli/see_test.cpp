// print and plot. tests/interop/test_see.py compares them with NumPy, and decodes the PNGs.
#include <cmath>

#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

struct Sights : Sandbox {
  Sights() {
    write("m.npy", npy_file("|u1", "(2, 3)", u8({0, 1, 2, 30, 40, 250})));
    write("f.npy", npy_file("<f4", "(2, 3)", f32({1, -2.5F, 0.1F, NAN, 100, -INFINITY})));
    write("long.npy", npy_file("|u1", "(1001,)", counting(0, 1001)));
  }

  // With the terminal's line ends made plain.
  std::string on_terminal(const std::string& script) const {
    Result result = run_on_terminal("export TERM=xterm NO_COLOR= COLORTERM=; " + script);
    INFO(script, "\n", result.out);
    CHECK(result.status == 0);
    std::erase(result.out, '\r');
    return result.out;
  }
};

TEST_CASE_FIXTURE(Sights, "print aligns columns on the decimal point") {
  CHECK(output("tensorctl print m.npy") == "[[  0   1   2]\n [ 30  40 250]]\n");
  CHECK(output("tensorctl print f.npy") == "[[  1.0  -2.5   0.1]\n [  nan 100.0  -inf]]\n");
  write("c.npy", npy_file("<c8", "(2, 1)", f32({1.5F, -2, -10, 0.25F})));
  CHECK(output("tensorctl print c.npy") == "[[1.5-2j   ]\n [-10+0.25j]]\n");
  CHECK(output("tensorctl print m.npy --slice 1,1") == "40\n");
  CHECK(output("tensorctl print m.npy --slice :,3:") == "[]\n");
}

TEST_CASE_FIXTURE(Sights, "print writes JSON") {
  CHECK(output("tensorctl print f.npy --json") ==
        R"({"file":"f.npy","name":"f","dtype":"float32","shape":[2,3],)"
        R"("values":[[1.0,-2.5,0.1],["nan",100.0,"-inf"]]})"
        "\n");
  check_contains(on_terminal("tensorctl print long.npy --json"), {",127,128,"});
}

TEST_CASE_FIXTURE(Sights, "print elides and wraps for a terminal") {
  const std::string elided = "[  0   1   2 ... 230 231 232]\n";
  CHECK(on_terminal("NO_COLOR=1 tensorctl print long.npy") == "long  uint8 [1001]\n" + elided);
  CHECK(output("tensorctl print long.npy --elide") == elided);
  CHECK(output("tensorctl print long.npy | wc -w") == "1002\n");
  CHECK(on_terminal("tensorctl print long.npy --all").find("...") == std::string::npos);
  CHECK(on_terminal("stty cols 12 rows 5; tensorctl print long.npy --slice :4 --no-names") ==
        "[0 1 2 3]\n");
  CHECK(on_terminal("stty cols 8 rows 5; tensorctl print long.npy --slice :4 --no-names") ==
        "[0 1 2\n 3]\n");
}

TEST_CASE_FIXTURE(Sights, "an elided print of a terabyte reads only what it shows") {
  write("huge.raw", u8({1, 2}));
  CHECK(output("truncate -s 1T huge.raw; timeout 60 tensorctl print huge.raw --in-dtype uint4 "
               "--in-shape 2,1048576,1048576 --slice :,0 --edge 2") ==
        "[[1 0 ... 0 0]\n [0 0 ... 0 0]]\n");
}

TEST_CASE_FIXTURE(Sights, "several tensors get headings, with their names escaped") {
  write("two.safetensors", safetensors_file({{"a\\u001b[2J", "U8", "[1]", u8({7})},
                                             {"b", "BOOL", "[2]", u8({9, 0})}}));
  CHECK(output("tensorctl print two.safetensors") ==
        "a\\x1b[2J  uint8 [1]\n[7]\n\nb  bool [2]\n[ True False]\n");
  CHECK(output("tensorctl plot two.safetensors").starts_with("a\\x1b[2J  uint8 [1]\n"));
  const Result result = run("cat m.npy m.npy | tensorctl print");
  CHECK(result.status == 2);
  check_contains(result.err, {"more than one file", "--names"});
  check_contains(output("cat m.npy f.npy | tensorctl print --names"), {"uint8", "float32"});
}

TEST_CASE_FIXTURE(Sights, "print reports bad input, and carries on") {
  output("tensorctl view m.npy --dtype blob --bits 8 -o blob.tensor");
  refuses("tensorctl print blob.tensor", {"blob.tensor", "'m'", "needs values", "view"});
  refuses("tensorctl print m.npy --slice 5", {"m.npy", "'m'", "outside axis 0"});
  const Result result = run("tensorctl print blob.tensor m.npy --slice 0");
  CHECK(result.status == 2);
  CHECK(result.out == "m.npy: m[0]  uint8 [3]\n[0 1 2]\n");

  std::string damaged = output("tensorctl convert m.npy");
  damaged[damaged.find('\n') + 1] = 9;
  write("damaged.tensor", damaged);
  refuses("tensorctl print damaged.tensor", {"checksum"});
  refuses("tensorctl plot damaged.tensor -o damaged.png", {"checksum"});
}

TEST_CASE_FIXTURE(Sights, "a heat map without colour has shades, marks and a scale") {
  write("h.npy", npy_file("<f4", "(1, 2, 4)", f32({0, 3, 5, NAN, 7, 10, INFINITY, -INFINITY})));
  check_contains(output("tensorctl plot h.npy"),
                 {"0 ┤····░░░░▒▒▒▒NNNN\n", "1 ┤▓▓▓▓████PPPPMMMM\n", "\n0 ····░░░░", "████ 10\n",
                  "min 0, max 10, mean 5\n", "N = NaN (1)  P = +inf (1)  M = -inf (1)\n"});
  check_contains(output("tensorctl plot h.npy --range 4,6"), {"\n<=4 ·", "█ >=6\n"});
}

TEST_CASE_FIXTURE(Sights, "colour follows the terminal") {
  check_contains(on_terminal("tensorctl plot f.npy"), {"\x1b[48;5;201mNNNN"});
  check_contains(on_terminal("COLORTERM=truecolor tensorctl plot f.npy"),
                 {"\x1b[48;2;255;0;255mNNNN"});
  CHECK(on_terminal("NO_COLOR=1 tensorctl plot f.npy") == output("tensorctl plot f.npy"));
  CHECK(output("tensorctl plot f.npy").find('\x1b') == std::string::npos);
}

TEST_CASE_FIXTURE(Sights, "a reduced plot keeps a lone NaN, whatever the threads") {
  Random random(1);
  std::vector<float> values(1500 * 1000);
  for (float& value : values) value = static_cast<float>(random.between(-999, 999)) / 7;
  values.back() = NAN;
  write("big.npy", npy_file("<f4", "(1500, 1000)", f32(values)));
  check_contains(output("tensorctl plot big.npy"), {"N\n", "NaN (1)", "a cell is the mean of"});
  check_contains(output("tensorctl view big.npy --shape -1 | tensorctl plot"), {"N\n", "NaN (1)"});
  for (const std::string form : {"--json", "--hist --json", "-o -"}) {
    const std::string command = "tensorctl plot big.npy " + form;
    CHECK(output(command + " --threads 1 | cksum") == output(command + " --threads 5 | cksum"));
  }
  CHECK(output("tensorctl print big.npy --threads 1 | cksum") ==
        output("cat big.npy | tensorctl print --threads 5 | cksum"));
}

TEST_CASE_FIXTURE(Sights, "a histogram shows even a bin of one") {
  write("spike.npy", npy_file("|u1", "(9001,)", std::string(9000, '\0') + '\2'));
  check_contains(output("tensorctl plot spike.npy --hist"), {"█         ▁", "3 bins of width 1"});
  CHECK(output("tensorctl plot --hist --json < spike.npy | jq -c '[.edges, .counts]'") ==
        "[[-0.5,0.5,1.5,2.5],[9000,0,1]]\n");
  check_contains(output("tensorctl plot f.npy --hist --range 0,2"),
                 {"1 below the range and 1 above it", "not drawn: NaN (1), -inf (1)"});
}

TEST_CASE_FIXTURE(Sights, "plot takes scalars, empty tensors and the ends of float64") {
  write("ends.npy", npy_file("<f8", "(2, 2)", f64({-1.7e308, 1.7e308, 1.7e308, 1.7e308})));
  write("tiny.npy", npy_file("<f8", "(2, 2)", f64({5e-324, 0, 0, 1e-323})));
  for (const std::string form : {"", " --hist", " --hist --log", " --hist --range 0,1"}) {
    check_contains(output("tensorctl plot ends.npy" + form), {"mean 8.5e+307"});
    check_contains(output("tensorctl plot tiny.npy" + form), {"min 0, max 9.881e-324"});
    check_contains(output("tensorctl plot m.npy --slice 1,1" + form), {"min 40, max 40"});
    check_contains(output("tensorctl plot m.npy --slice :0" + form), {"no elements"});
    check_contains(output("tensorctl plot f.npy --slice 1,::2" + form), {"no finite values"});
    for (const std::string input :
         {"ends.npy", "tiny.npy", "f.npy --slice :0", "f.npy --slice 1,::2"}) {
      CHECK(output(("tensorctl plot -o - " + input).append(form)).starts_with("\x89PNG"));
    }
  }
}

TEST_CASE_FIXTURE(Sights, "plot shows the magnitudes of every complex dtype") {
  write("c.npy", npy_file("<c8", "(2,)", f32({3, 4, 0, -2})));
  for (const std::string dtype : {"complex32", "complex64", "complex128"}) {
    const std::string plot =
        "tensorctl convert c.npy --dtype " + dtype + " | tensorctl plot --json";
    check_contains(output(plot), {R"("values":[[5,2]])"});
    check_contains(output(plot + " --hist"), {R"("min":2,"max":5,"mean":3.5)"});
  }
}

TEST_CASE_FIXTURE(Sights, "plot refuses what it cannot draw, with the remedy") {
  write("nchw.npy", npy_file("|u1", "(2, 1, 3, 4)", counting(0, 24)));
  write("hwc.npy", npy_file("|u1", "(5, 5, 3)", counting(0, 75)));
  refuses("tensorctl plot nchw.npy", {"nchw.npy", "'nchw'", "--slice '0,0,:,:'", "--hist"});
  refuses("tensorctl plot hwc.npy -o x.png", {"--slice ':,:,0'"});
  refuses("tensorctl plot m.npy --range 1,1", {"the lower first"});
  refuses("tensorctl plot m.npy --range 1", {"--range", "-1,1"});
  refuses("tensorctl plot m.npy --bins 3", {"--hist"});
  refuses("tensorctl plot m.npy --hist --bins 500", {"not 500", "--size"});
  refuses("tensorctl plot m.npy --size 9999999x100 -o x.png", {"4096"});
}

TEST_CASE_FIXTURE(Sights, "a PNG follows the rules for outputs") {
  CHECK(output("tensorctl plot m.npy -o m.png").empty());
  const std::string first = read("m.png");
  CHECK(first.starts_with("\x89PNG\r\n"));
  refuses("tensorctl plot f.npy -o m.png", {"m.png", "pass -f"});
  refuses("tensorctl plot m.npy f.npy -f -o m.png", {"several tensors", "--tensor 'm'"});
  refuses("cat m.npy f.npy | tensorctl plot -f -o m.png", {"several tensors"});
  refuses("head -c -1 m.npy | tensorctl plot -o cut.png", {"truncated"});
  refuses("tensorctl plot m.npy -o m.jpg", {"m.jpg", ".png"});
  CHECK(read("m.png") == first);
  output("tensorctl plot f.npy -f -o m.png");
  CHECK(read("m.png") != first);
  const Result result = run_on_terminal("tensorctl plot m.npy -o -");
  CHECK(result.status == 2);
  check_contains(result.out, {"not written to a terminal"});
}

}  // namespace
}  // namespace tensorctl::test
