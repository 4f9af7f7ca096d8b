// -z on .tensor. The interop tests check the bytes against the format's definition.
#include <fmt/core.h>

#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

struct Packed : Sandbox {
  Packed() {
    Random random(1);
    for (int i = 0; i < 700'000; ++i) {
      weights += u16({static_cast<std::uint16_t>(0x3c00 + random.between(0, 511))});
    }
    write("m.safetensors", safetensors_file({{"a", "BF16", "[700,1000]", weights},
                                             {"b", "U8", "[3]", u8({0, 0, 7})},
                                             {"c", "BF16", "[700,1000]", weights}}));
    output(
        "tensorctl convert m.safetensors -z -o sized.tensor; tensorctl convert m.safetensors -z > "
        "piped.tensor");
  }

  // A copy of the file with bytes changed, `offset` into the first payload.
  void damage(const std::string& name, size_t offset, const std::string& bytes) const {
    std::string content = read(name);
    write("bad.tensor", content.replace(content.find('\n') + 1 + offset, bytes.size(), bytes));
  }

  std::string weights;
};

TEST_CASE_FIXTURE(Packed, "every command reads compressed files and pipes") {
  for (const std::string name : {"sized.tensor", "piped.tensor"}) {
    for (const std::string command :
         {"convert --format safetensors", "repack --permute 1,0", "nonzero --count",
          "convert -t c --dtype f32", "convert --slice 2", "unique -t b"}) {
      const std::string expected = output("tensorctl " + command + " m.safetensors");
      CHECK(output(fmt::format("tensorctl {} {}", command, name)) == expected);
      CHECK(output(fmt::format("cat {} | tensorctl {}", name, command)) == expected);
    }
  }
  CHECK(output("cat piped.tensor sized.tensor piped.tensor | tensorctl nonzero -t 'b*' --names") ==
        "b\t2\nb.1\t2\nb.2\t2\n");
}

TEST_CASE_FIXTURE(Packed, "compressing and decompressing pipes need no temporary file") {
  CHECK(output(
            "export TMPDIR=/missing; head -c 80000000 /dev/zero | tensorctl convert --in-dtype f32 "
            "--in-shape 20000000 -z | tensorctl convert -z | tensorctl nonzero --count") == "0\n");
}

TEST_CASE_FIXTURE(Packed, "inspect shows the stored size, and a slice shows none") {
  // Nine bits of sixteen vary, which is 56%.
  check_contains(output("tensorctl inspect sized.tensor"), {"zstd: ", "(56.", "stored as"});
  const std::string sizes = " --json | jq -c '[.codec, .stored]'";
  CHECK(output("tensorctl inspect piped.tensor" + sizes) ==
        output("tensorctl inspect sized.tensor" + sizes));
  CHECK(output("cat piped.tensor | tensorctl inspect -t b" + sizes) == "[\"zstd\",null]\n");
  CHECK(output("tensorctl inspect sized.tensor -t b" + sizes) == "[\"zstd\",7]\n");
  CHECK(output("tensorctl inspect sized.tensor -t b --slice 0" + sizes) == "[\"zstd\",null]\n");
}

TEST_CASE_FIXTURE(Packed, "damage names the tensor, and spares the others") {
  for (const std::string name : {"sized.tensor", "piped.tensor"}) {
    const std::vector<std::pair<size_t, std::string>> faults = {{0, u32({0xffffffff})},
                                                                {4, u32({5})},
                                                                {100, "stored plane"},
                                                                {8 + (256 << 10), "no magic"},
                                                                {20 + (256 << 10), "bad frame"}};
    for (const auto& [offset, bytes] : faults) {
      damage(name, offset, bytes);
      refuses("tensorctl convert bad.tensor -o o.tensor", {"bad.tensor", "tensor 'a'"});
      refuses("(cat bad.tensor || true) | tensorctl convert -o o.tensor", {"tensor 'a'"});
      if (name == "sized.tensor") {
        CHECK(output("tensorctl convert bad.tensor -t c --format raw") == weights);
      }
    }
  }
  refuses("head -c 500000 piped.tensor | tensorctl inspect",
          {"truncated", "tensor 'a'", "has 500000"});
}

TEST_CASE_FIXTURE(Packed, "memory does not follow what a frame claims") {
  // A frame header that announces a terabyte.
  damage("sized.tensor", 8 + (256 << 10),
         u32({0xfd2fb528}) + u8({0xe0}) + i64({std::int64_t{1} << 40}));
  refuses("cap_memory 65536; tensorctl nonzero --count --threads 2 bad.tensor",
          {"tensor 'a'", "damaged"});
}

TEST_CASE_FIXTURE(Packed, "options that do not fit") {
  refuses("tensorctl convert m.safetensors -z -o o.safetensors", {"no compression"});
  refuses("tensorctl convert m.safetensors --level 20", {"1 to 19"});
  CHECK(output("tensorctl convert sized.tensor") == output("tensorctl convert m.safetensors"));
}

TEST_CASE_FIXTURE(
    Sandbox,
    "a slice of a large compressed tensor needs no temporary file, and its plan is what runs") {
  output(
      "head -c 40M /dev/zero | tensorctl convert --in-dtype f32 --in-shape 2560,4096 -z -o "
      "z.tensor");
  for (const auto& [slice, bytes] : {std::pair("2000:2010", 10 << 14),
                                     {"100:", 2460 << 14},
                                     {":,:10", 2560 * 40},
                                     {"::500", 6 << 14}}) {
    const std::string command =
        std::string("tensorctl convert z.tensor --format raw --slice ") + slice;
    CHECK(output("TMPDIR=/nowhere " + command + " | wc -c") == std::to_string(bytes) + "\n");
    const std::string plan = output(command + " --dry-run");
    CHECK(plan.find("checksum") == plan.npos);
    CHECK(plan.find("temporary") == plan.npos);
  }
  refuses("TMPDIR=/nowhere tensorctl repack z.tensor --permute 1,0 -o t.npy", {"/nowhere"});
  check_contains(output("tensorctl repack z.tensor --permute 1,0 -o t.npy --dry-run"),
                 {"verify the checksum", "in a temporary file"});
}

}  // namespace
}  // namespace tensorctl::test
