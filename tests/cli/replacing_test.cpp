// Outputs that replace their inputs, and what earlier saves leave in a folder.
#include "builders/onnx.h"
#include "builders/torch.h"
#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

Stored one_float(const std::string& name, float value) {
  return {name, "F32", "[1]", f32({value})};
}

// "d" has a in its first shard, and b, which is too large for float16, in its second.
struct TwoShards : Sandbox {
  const std::string first = "d/model-00001-of-00002.safetensors";
  const std::string second = "d/model-00002-of-00002.safetensors";
  const std::string index = "d/model.safetensors.index.json";

  TwoShards() {
    write(first, safetensors_file({one_float("a", 1)}));
    write(second, safetensors_file({one_float("b", 1e9)}));
    write(index, R"({"weight_map": {"a": "model-00001-of-00002.safetensors",
                                    "b": "model-00002-of-00002.safetensors"}})");
  }

  std::string names(const std::string& input) const {
    return output("tensorctl inspect --json " + input + " | jq -j .name");
  }
};

TEST_CASE_FIXTURE(TwoShards, "the index decides which copy of a tensor counts") {
  write(first, safetensors_file({one_float("a", 1), one_float("b", -1), one_float("c", 5)}));
  notes("tensorctl convert d --out-dir o", {"'b'", "another shard"});
  CHECK(output("jq -r .weight_map.b o/*.json") == "model-00002-of-00002.safetensors\n");
  CHECK(output("tensorctl convert o -t b --format raw") == f32({1e9}));
  CHECK(names("d") == "acb");
  CHECK(run("tensorctl check d").status == 1);
}

TEST_CASE_FIXTURE(TwoShards, "a shard that selection empties does not stay behind") {
  notes("tensorctl convert d --exclude a -f --out-dir d", {first, "'a'"});
  CHECK(output("ls -A d") == "model-00002-of-00002.safetensors\nmodel.safetensors.index.json\n");
  CHECK(names("d") == "b");
  output("tensorctl check d");
}

TEST_CASE_FIXTURE(TwoShards, "a set without an index stays complete") {
  output("rm " + index + "; tensorctl convert d --exclude a -f --out-dir d");
  CHECK(names("d") == "b");
}

TEST_CASE_FIXTURE(TwoShards, "a shard that the index lacks is left out, and is a fault") {
  write(index, R"({"weight_map": {"b": "model-00002-of-00002.safetensors"}})");
  write("d/model-00001-of-00003.safetensors", read(second));
  CHECK(names("d") == "b");
  const Result result = run("tensorctl check d");
  CHECK(result.status == 1);
  check_contains(result.out, {first, "00001-of-00003", "does not name this shard", "2 problems"});
}

TEST_CASE_FIXTURE(TwoShards, "a failure in a later shard leaves the model as it was") {
  const std::string contents = output("ls -A d; cat d/*");
  refuses("tensorctl convert d --dtype f16 --rename '^=x.' -f --out-dir d", {"'x.b'", "overflows"});
  refuses("tensorctl convert d --dtype f16 --out-dir new/o", {"'b'", "overflows"});
  refuses("tensorctl convert " + first + " --rename '^=x.' -f -o " + first, {"index.json", "'a'"});
  refuses("tensorctl convert d/*.safetensors --rename '^=x.' -f --out-dir d",
          {"index.json", "'a'"});
  CHECK(output("ls -A d; cat d/*") == contents);
  output("tensorctl convert " + first + " --dtype f16 -f -o " + first);
  output("tensorctl convert d --rename '^=x.' -f --out-dir d");
  CHECK(names("d") == "x.ax.b");
}

TEST_CASE_FIXTURE(Sandbox, "what a replaced input loses is said") {
  write("m.safetensors", safetensors_file({one_float("a", 1), one_float("b", 2)}));
  CHECK(run("tensorctl convert m.safetensors -t a -o other.safetensors").err.empty());
  notes("tensorctl convert m.safetensors -t a --dtype f16 -f -o m.safetensors", {"'b'", "--keep"});
  notes("tensorctl convert m.safetensors --slice :0 -f --out-dir .", {"only the slices"});

  write("x.pt", torch::checkpoint(torch::view_of(0, {6}, {1})));
  output("tensorctl convert x.pt --dtype i16 --nested -f -o x.pt");
  notes("tensorctl convert x.pt -f -o x.pt", {"bare tensor", "dict", "--nested"});
  refuses("tensorctl convert m.safetensors --nested -o y.pt", {"--nested", "torch.save"});
}

TEST_CASE_FIXTURE(Sandbox, "diff and check name the files of a folder that they did not read") {
  for (const std::string folder : {"a", "b"}) {
    write(folder + "/w.safetensors", safetensors_file({one_float("w", 1)}));
    write(folder + "/model.pth.tar", folder);
    write(folder + "/sub/out.bin", folder);
  }
  CHECK(notes("tensorctl diff a b", {"a: skipped files", "b: skipped files",
                                     "model.pth.tar, sub/out.bin"}) == "1 tensor: 1 equal\n");
  notes("tensorctl check a/", {"model.pth.tar, sub/out.bin"});
  CHECK(run("tensorctl inspect a").err.empty());

  write("m/model.safetensors", safetensors_file({one_float("w", 1)}));
  for (const std::string name : {"config.json", "tokenizer.model", "special_tokens_map.json",
                                 "merges.txt", "README.md", "LICENSE", ".gitattributes"})
    write("m/" + name, "{}");
  CHECK(run("tensorctl check m && tensorctl diff m m").err.empty());
  write("m/logits.json", "[1]");
  write("m/vocab_scores.bin", "1");
  notes("tensorctl check m", {"extension: vocab_scores.bin, logits.json; pass --all-files"});
}

TEST_CASE_FIXTURE(Sandbox, "a model's external data is not taken for another model") {
  using onnx::field;
  write("d/model.onnx",
        onnx::model_of(field(5, onnx::vector_of(1, 2) +
                                    field(13, field(1, "location") + field(2, "weights.pb")) +
                                    onnx::integer(14, 1))));
  write("d/weights.pb", f32({1, 2}));
  CHECK(output("tensorctl convert d --format raw") == f32({1, 2}));
  CHECK(run("tensorctl check d").err.empty());
}

}  // namespace
}  // namespace tensorctl::test
