// Folders, shards, lists of files, --out-dir and zstd frames.
#include <fmt/core.h>

#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

std::string weights(const std::string& name, float value = 1) {
  return safetensors_file({{name, "F32", "[4]", f32({value, 0, 0, 0})}});
}

struct Tree : Sandbox {
  Tree() {
    for (const int i : {1, 2, 3}) {
      write("m/model-0000" + std::to_string(i) + "-of-00003.safetensors",
            weights(std::string(1, static_cast<char>('a' + i - 1)), static_cast<float>(i)));
    }
    write_index("model-00003-of-00003.safetensors");
    write("m/config.json", "{}");
  }

  void write_index(const std::string& last) const {
    write(
        "m/model.safetensors.index.json",
        R"({"metadata":{},"weight_map":{"c":")" + last +
            R"(","a":"model-00001-of-00003.safetensors","b":"model-00002-of-00003.safetensors"}})");
  }

  std::string names(const std::string& inputs) const {
    return output("tensorctl inspect --json " + inputs + " | jq -j '.name + \" \"'");
  }
};

TEST_CASE_FIXTURE(Tree, "shards are merged unchanged") {
  for (const std::string input : {"m", "m/", "m/model.safetensors.index.json"}) {
    CHECK(names(input) == "a b c ");
    CHECK(output("tensorctl convert --format safetensors " + input)
              .ends_with(f32({1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0})));
  }
  CHECK(names("m/model*") == "a b c ");
  write_index("./model-00003-of-00003.safetensors");
  CHECK(names("m") == "a b c ");
  CHECK(names("m/model-00002-of-00003.safetensors") == "b ");
}

TEST_CASE_FIXTURE(Tree, "a missing or wrong shard is named") {
  write("m/model-00003-of-00003.safetensors", weights("other"));
  refuses("tensorctl convert m -o o.tensor", {"model-00003-of-00003", "'c'", "index"});
  output("rm m/model-00003*");
  refuses("tensorctl convert m -o o.tensor", {"model-00003-of-00003", "missing"});
  output("rm m/*.index.json");
  refuses("tensorctl convert m -o o.tensor", {"model-00003-of-00003", "missing"});
  check_contains(run("tensorctl inspect m").out, {"2 tensors"});
}

TEST_CASE_FIXTURE(Tree, "an index cannot name a file outside its folder") {
  write("outside.safetensors", weights("c"));
  for (const std::string& name :
       {std::string("../outside.safetensors"), path("outside.safetensors")}) {
    write_index(name);
    refuses("tensorctl convert m/model.safetensors.index.json -o o.tensor",
            {"within its own folder"});
  }
}

TEST_CASE_FIXTURE(Tree, "a tree is walked in natural order, and copies are passed over") {
  write("d/unet/diffusion_pytorch_model.safetensors", weights("w"));
  write("d/unet/diffusion_pytorch_model.fp16.safetensors", weights("w"));
  write("d/text/model.safetensors", weights("w"));
  write("d/text/model.extra.safetensors", weights("x"));
  write("d/text/pytorch_model.bin", "never read");
  for (const char* name :
       {"d/l10/out.npy", "d/l2/out.npy", "d/.git/out.npy", "d/._out.npy", "blob"}) {
    write(name, npy_file("|u1", "()", "x"));
  }
  write("d/notes.csv", "1,2");
  write("d/data.bin", "bare bytes");
  output("ln -s ../blob d/link.npy; ln -s . d/loop");
  CHECK(names("d") == "l2/out l10/out link text/x text/w unet/w ");
  check_contains(run("tensorctl inspect d").err,
                 {"pytorch_model.bin, another copy of the weights", "fp16"});
  CHECK(names("d --in-format csv") == "notes ");
  refuses("mkdir -p empty; tensorctl inspect empty", {"empty", "no tensor files"});
}

TEST_CASE_FIXTURE(Tree, "--files-from") {
  write("new\nline.npy", npy_file("|u1", "()", "x"));
  CHECK(output("printf 'new\\nline.npy\\0m\\0' | tensorctl group -0 --files-from - --json | jq "
               ".count") == "1\n3\n");
  write("list", "\xef\xbb\xbfm/model-00002-of-00003.safetensors\r\n\r\n");
  CHECK(names("--files-from list") == "b ");
  refuses("tensorctl inspect --files-from /dev/null", {"empty"});
  refuses("tensorctl inspect --files-from absent", {"absent"});
}

TEST_CASE_FIXTURE(Tree, "--out-dir mirrors the tree") {
  write("d/sub/x.npy", npy_file("<f4", "(1,)", f32({1})));
  write("d/sub/w.safetensors", weights("w"));
  write("d/ids.npy", npy_file("<i8", "(1,)", i64({1})));
  output("rm -r m; tensorctl convert d --dtype f16 --out-dir o/new");
  CHECK(
      output("tensorctl inspect --json o/new/ids.npy o/new/sub/* | jq -j '.name, .dtype, \" \"'") ==
      "idsint64 wfloat16 xfloat16 ");
  CHECK(
      output("tensorctl convert d -t 'sub/*' --format tensor --out-dir t; find t -type f | sort") ==
      "t/sub/w.tensor\nt/sub/x.tensor\n");
  write("d/sub/w.npy", npy_file("<f4", "(1,)", f32({1})));
  refuses("tensorctl convert d --format npz --out-dir z", {"z/sub/w.npz", "both"});
  refuses("tensorctl convert d/sub/w.safetensors d/sub/x.npy --dtype bf16 --out-dir z",
          {"npy has no dtype"});
  refuses("tensorctl convert d --out-dir o/new", {"exists"});
  CHECK(run("test -e z").status == 1);
  refuses("tensorctl convert d --out-dir '' -f", {"--out-dir is empty"});
  CHECK(output("mkdir b; tensorctl convert d/ids.npy --format torch -o b/pytorch_model.bin; "
               "tensorctl convert b --dtype i8 --out-dir b -f; ls b") == "pytorch_model.bin\n");
}

TEST_CASE_FIXTURE(Tree, "any format inside zstd frames") {
  write("x.npy", npy_file("|u1", "(2,)", u8({0, 5})));
  for (const std::string name :
       {"x.tensor", "x.safetensors", "x.npz", "x.pt", "x.onnx", "x.csv", "x.json"}) {
    output(fmt::format("tensorctl convert x.npy -o {0}; zstd -q --rm {0}", name));
    CHECK(output("tensorctl nonzero --names --values " + name + ".zst") == "x\t1\t5\n");
  }
  CHECK(output("(head -c 9 x.npy | zstd; tail -c +10 x.npy | zstd) | tensorctl nonzero") == "1\n");
  CHECK(output("printf '\\0\\5' | zstd | tensorctl nonzero --in-dtype u8") == "1\n");
  refuses("zstd -c x.npy | head -c -2 | tensorctl inspect", {"truncated", "zstd"});
  refuses("(zstd -c x.npy; echo trailing junk) | tensorctl convert -o o.npy", {"damaged"});
}

TEST_CASE_FIXTURE(Tree, "many files need few descriptors") {
  for (int i = 0; i < 300; ++i) {
    write("d/" + std::to_string(i) + ".npy", npy_file("|u1", "()", "x"));
  }
  output("cp -r d z; zstd -qr --rm z");
  for (const std::string input : {"d", "z"}) {
    CHECK(output("ulimit -n 24; tensorctl convert --threads 4 " + input +
                 " | tensorctl group --json | jq .count") == "300\n");
  }
  CHECK(output("ulimit -n 24; tensorctl convert d --out-dir o; ls o | wc -l") == "300\n");
}

}  // namespace
}  // namespace tensorctl::test
