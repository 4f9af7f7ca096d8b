// What helps a person at a terminal: tables that fit, hints and notes.
#include <fmt/core.h>

#include <sstream>

#include "support/sandbox.h"
#include "tensorctl/text.h"

namespace tensorctl::test {
namespace {

struct AtTerminal : Sandbox {
  std::string on_80_columns(const std::string& command) const {
    std::string text = run_on_terminal("stty cols 80; NO_COLOR=1 tensorctl " + command).out;
    std::erase(text, '\r');
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
      INFO(line);
      CHECK(display_width(line) <= 80);
    }
    return text;
  }
};

TEST_CASE_FIXTURE(AtTerminal, "--depth writes counts as the total does") {
  write("w.raw", std::string(1234, 'x'));
  check_contains(output("tensorctl inspect w.raw --in-dtype u8 --depth 1"),
                 {" 1,234  ", "1,234 elements"});
}

TEST_CASE_FIXTURE(AtTerminal, "tables fold, sum and fit 80 columns") {
  std::vector<Stored> tensors = {{"权重.weight", "U8", "[1]", "a"}};
  for (int layer = 0; layer < 32; ++layer) {
    const std::string stem = "language_model.layers." + std::to_string(layer);
    tensors.push_back({stem + ".norm", "U8", layer % 2 == 0 ? "[1]" : "[1,1]", "a"});
    for (const std::string expert : {"0", "1"})
      tensors.push_back({fmt::format("{}.experts.{}.w1", stem, expert), "U8", "[2]", "ab"});
  }
  write("m.safetensors", safetensors_file(tensors));
  check_contains(on_80_columns("inspect m.safetensors"),
                 {"layers.{0..31}.experts.{0..1}.w1", "layers.{0..30..2}.norm",
                  "layers.{1..31..2}.norm", "97 tensors"});
  check_contains(on_80_columns("inspect m.safetensors --no-fold"), {"layers.17.norm"});
  check_contains(output("tensorctl inspect m.safetensors"), {"layers.17.norm"});
  CHECK(output("tensorctl inspect m.safetensors -t '*.{0..30..2}.norm' --exclude '*.{2,4}.*' "
               "--depth 2 --json") ==
        R"({"prefix":"language_model.layers","count":14,"elements":14,"nbytes":14})"
        "\n");
  output(
      "tensorctl eval 'randn(1, 3, 8, 8)' -o e.npy; tensorctl eval 'flip(x, axis=1)' e.npy -o "
      "a.npy");
  check_contains(on_80_columns("diff a.npy e.npy --explain"), {"RGB and BGR"});
  for (const char* command :
       {"formats", "dtypes", "layouts", "layouts --shape 1,3,224,224", "group m.safetensors"})
    on_80_columns(command);
}

TEST_CASE_FIXTURE(AtTerminal, "slips get the nearest word, and surprises a note") {
  write("h.npy",
        npy_file("<f2", "(4,)", u16({0x4100, 0x4133, 0x4580, 0x45e6})));  // 2.5 2.6 5.5 5.9
  CHECK(notes("tensorctl convert h.npy --dtype i8 --format csv", {"fractions", "round(x)"}) ==
        "2\n2\n5\n5\n");
  CHECK(output("tensorctl eval 'round(x)' h.npy --dtype i8 --format csv 2>&1") == "2\n3\n6\n6\n");
  refuses("tensorctl inpsect h.npy", {"did you mean inspect?"});
  refuses("tensorctl convert h.npy --dytpe=f16", {"did you mean --dtype?"});
  refuses("tensorctl convert h.npy -o model", {"-o model/"});
  refuses("tensorctl convert h.npy -o pytorch_model.bin", {"--format torch"});
  notes("tensorctl inspect h.npy --exclude bias", {"--exclude 'bias' matches no tensor"});
  notes("tensorctl convert h.npy --slice 3:1", {"leaves nothing"});
  CHECK(output("tensorctl convert h.npy --in-format raw --in-dtype u8 --in-offset $(printf 0x%x "
               "$(($(stat -c "
               "%s h.npy) - 1))) --format csv") == "69\n");
  output(
      "tensorctl convert h.npy --max-shard-size 0x100 -o m/; tensorctl convert h.npy -o "
      "g-00002-of-00002.gguf");
  notes("tensorctl inspect g-00002-of-00002.gguf", {"later part", "-00001"});
  for (const std::string layout : {"chw4", "channels-last"})
    notes("tensorctl eval 'ones(1, 8, 8, 3)' | tensorctl repack --to " + layout,
          {"n=1 c=8 h=8 w=3"});
}

}  // namespace
}  // namespace tensorctl::test
