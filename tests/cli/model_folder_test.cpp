// convert -o DIR/, with shards and parts, and the index that --out-dir writes.
#include <fmt/core.h>

#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

Stored vector_of(const std::string& name, float value) {
  return {name, "F32", "[4]", f32({value, 0, 0, 0})};
}

// "m" has a, b and c, of 16 bytes each, in three shards.
struct Model : Sandbox {
  Model() {
    write("m/model-00001-of-00003.safetensors", safetensors_file({vector_of("a", 1)}));
    write("m/model-00002-of-00003.safetensors", safetensors_file({vector_of("b", 2)}));
    write("m/model-00003-of-00003.safetensors", safetensors_file({vector_of("c", 1e30F)}));
    write("m/model.safetensors.index.json",
          R"({"weight_map":{"a":"model-00001-of-00003.safetensors",
              "b":"model-00002-of-00003.safetensors","c":"model-00003-of-00003.safetensors"}})");
    write("m/config.json", R"({"torch_dtype":"float32"})");
  }

  std::string tree(const std::string& folder) const {
    return output("cd " + folder + "; find . -mindepth 1 -printf '%P\\n' | LC_ALL=C sort | xargs");
  }

  // Unlike files(), it shows empty folders.
  std::string top() const { return output("LC_ALL=C ls -A | xargs"); }

  // Sends a signal to a conversion that has finished some shards, and waits on a pipe for the rest.
  // Returns its exit status.
  std::string interrupt(const std::string& signal, const std::string& before,
                        const std::string& options) const {
    constexpr size_t kShard = 1 << 20;
    std::vector<Stored> tensors;
    tensors.reserve(12);
    for (int i = 0; i < 12; ++i) {
      tensors.push_back({std::to_string(i), "U8", "[1048576]", std::string(kShard, 'x')});
    }
    write("big.safetensors", safetensors_file(tensors));
    return output(fmt::format(
        "mkfifo pipe; ({} exec tensorctl convert pipe --max-shard-size 1MiB {}) & exec 3>pipe; "
        "head -c -1 big.safetensors >&3; kill -{} $!; wait $! || echo $?; rm pipe",
        before, options, signal));
  }
};

TEST_CASE_FIXTURE(Model, "a split at 32 bytes gives two shards") {
  output("tensorctl convert m --max-shard-size 32 -o o/");
  CHECK(tree("o") ==
        "config.json model-00001-of-00002.safetensors model-00002-of-00002.safetensors "
        "model.safetensors.index.json\n");
  CHECK(output("jq -cj . o/*.index.json") ==
        R"({"metadata":{"total_size":48},"weight_map":{"a":"model-00001-of-00002.safetensors",)"
        R"("b":"model-00001-of-00002.safetensors","c":"model-00002-of-00002.safetensors"}})");
  CHECK(read("o/model-00001-of-00002.safetensors").ends_with(f32({1, 0, 0, 0, 2, 0, 0, 0})));
  CHECK(read("o/model-00002-of-00002.safetensors").ends_with(f32({1e30F, 0, 0, 0})));
  check_contains(read("o/model-00002-of-00002.safetensors"), {R"("__metadata__":{"format":"pt"})"});
}

TEST_CASE_FIXTURE(Model, "one shard has no number and no index") {
  output(
      "tensorctl convert m -o new/o/; tensorctl convert m/*.index.json --max-shard-size 48 -o p/");
  CHECK(tree("new/o") == "config.json model.safetensors\n");
  CHECK(read("p/model.safetensors").ends_with(f32({1, 0, 0, 0, 2, 0, 0, 0, 1e30F, 0, 0, 0})));
  output("diff -r new/o p");
  check_contains(run("tensorctl convert p/model.safetensors -o q/").err, {"config.json is not"});
  CHECK(tree("q") == "model.safetensors\n");
}

TEST_CASE("sizes") {
  CHECK(parse_size("5GB") == 5'000'000'000);
  CHECK(parse_size("4.1 gb") == 4'100'000'000);
  CHECK(parse_size(".5KiB") == 512);
  CHECK(parse_size("2TiB") == 2'199'023'255'552);
  CHECK(parse_size("32B") == 32);
  for (const char* text : {"", "0", "-1", "5G", "GB", "1.2.3MB", "1e3", "9999999TB", "0.1"}) {
    check_contains(error_of([&] { parse_size(text); }), {"not a size"});
  }
}

TEST_CASE_FIXTURE(Model, "only the files without tensors are copied, through links") {
  for (const char* name :
       {"merges.txt", "spiece.model", ".gitattributes", "1_Pooling/config.json", ".git/HEAD",
        ".cache/x.lock", "tf_model.h5", "flax_model.msgpack", "pytorch_model.bin",
        "pytorch_model.bin.index.json", "model.fp16.safetensors", "coreml/x.mlpackage/a.json"}) {
    write(std::string("m/") + name, "text");
  }
  write("m/empty", "");
  write("blob", "tokens");
  output("ln -s ../blob m/tokenizer.json");
  check_contains(run("tensorctl convert m -o o/").err, {"not copied", "tf_model.h5"});
  CHECK(tree("o") ==
        ".gitattributes 1_Pooling 1_Pooling/config.json config.json empty merges.txt "
        "model.safetensors spiece.model tokenizer.json\n");
  CHECK(output("find o -type l; cat o/tokenizer.json o/empty o/1_Pooling/*") == "tokenstext");
  output("rm blob");
  refuses("tensorctl convert m -o p/", {"m/tokenizer.json", "link"});
}

TEST_CASE_FIXTURE(Model, "notes warn of what a loader would trip over") {
  CHECK(run("tensorctl convert m -o same/").err.empty());
  check_contains(run("tensorctl convert m --dtype e5m2 --overflow allow -o o/").err,
                 {"torch_dtype is float32"});
  check_contains(run("tensorctl convert m --max-shard-size 15 -o p/").err, {"never split", "'a'"});
  write("m/config.json", R"({"quantization_config":{"quant_method":"fp8"}})");
  write("m/vae/model.safetensors", safetensors_file({vector_of("w", 1)}, R"({"format":"np"})"));
  check_contains(run("tensorctl convert m -o q/").err, {"quantization_config", "vae/w", "'np'"});
  check_contains(read("q/model.safetensors"), {R"({"format":"pt"})"});
  output("tensorctl convert m --set-metadata format=mlx -o r/");
  check_contains(read("r/model.safetensors"), {R"({"format":"mlx"})"});
}

TEST_CASE_FIXTURE(Model, "the folder must be absent or empty") {
  write("full/.keep", "");
  write("file", "");
  refuses("tensorctl convert m -f -o full/", {"full/", "not empty", ".keep"});
  refuses("tensorctl convert m -f -o m/", {"not empty"});
  refuses("tensorctl convert m -f -o file/", {"file/", "no folder"});
  CHECK(output("mkdir -m 700 o; cd o; tensorctl convert ../m -o ./; ls -A; stat -c %a .") ==
        "config.json\nmodel.safetensors\n700\n");
  output("tensorctl convert m -o m/inner/; diff -r o m/inner");
}

TEST_CASE_FIXTURE(Model, "options that do not fit a model folder") {
  refuses("tensorctl convert m --max-shard-size 1GB -o o.safetensors", {"-o DIR/"});
  refuses("tensorctl convert m --part 1/2 --out-dir o", {"-o DIR/"});
  refuses("tensorctl convert m --format npz -o o/", {"safetensors", "--out-dir"});
  refuses("tensorctl convert m -o m", {"this is a folder", "-o DIR/"});
  refuses("tensorctl convert m -z -o o/", {"compression"});
  refuses("tensorctl convert m --dtype complex128 -o o/", {"no dtype complex128"});
  for (const std::string part : {"0/2", "3/2", "2", "1/", "/2", "1/2x", "-1/2"}) {
    refuses("tensorctl convert m -o o/ --part=" + part, {"K/N"});
  }
}

TEST_CASE_FIXTURE(Model, "a failure in the last shard leaves nothing") {
  refuses("tensorctl convert m --max-shard-size 16 --dtype f16 -o new/o/", {"'c'"});
  CHECK(top() == "m\n");
  output("mkdir o");
  refuses("tensorctl convert m --max-shard-size 16 --dtype f16 -o o/", {"'c'"});
  CHECK(tree("o") == "\n");
  refuses("(tensorctl convert m --format safetensors; echo more) | tensorctl convert -o p/",
          {"goes on"});
}

TEST_CASE_FIXTURE(Model, "a signal leaves nothing") {
  // With few descriptors, finished shards have to wait in a hidden folder.
  CHECK(interrupt("TERM", "ulimit -n 16;", "-o o/") == "143\n");
  CHECK(top() == "big.safetensors m\n");
  CHECK(interrupt("KILL", "", "-o o/") == "137\n");
  CHECK(top() == "big.safetensors m\n");
  refuses(
      "ulimit -n 16; head -c -1 big.safetensors | tensorctl convert --max-shard-size 1MiB -o o/",
      {"truncated"});
  CHECK(top() == "big.safetensors m\n");
  CHECK(output("ulimit -n 16; tensorctl convert big.* --max-shard-size 1MiB -o o/; ls o | wc -l") ==
        "13\n");
}

TEST_CASE_FIXTURE(Model, "a pipe streams into shards") {
  output(
      "tensorctl convert m --format safetensors >all; tensorctl convert all -o o/ "
      "--max-shard-size 32; cat all | tensorctl convert --max-shard-size 32 -o p/; diff -r o p");
  CHECK(read("p/model-00002-of-00002.safetensors").ends_with(f32({1e30F, 0, 0, 0})));
}

TEST_CASE_FIXTURE(Model, "--dry-run shows the shards") {
  CHECK(
      output("tensorctl convert m --max-shard-size 16 --part 1/2 --dry-run -o o/ | grep ' to '") ==
      "copy m/config.json to o/config.json\n"
      "write 1 tensor to o/model-00001-of-00003.safetensors as safetensors\n"
      "write 1 tensor to o/model-00003-of-00003.safetensors as safetensors\n"
      "write the index to o/model.safetensors.index.json\n");
  output("tensorctl convert m --dry-run -o o/");
  CHECK(top() == "m\n");
}

TEST_CASE_FIXTURE(Model, "parts add up to the whole") {
  write("m/sub/notes.txt", "text");
  const std::string convert = "tensorctl convert m --max-shard-size 16 ";
  output(convert + "-o whole/; " + convert + "-o o/ --part 2/2");
  CHECK(tree("o") == "model-00002-of-00003.safetensors\n");
  output(convert + "-o o/ --part 1/2; diff -r whole o");
  output("seq 5 | xargs -P 5 -I{} " + convert + "-o new/p/ --part {}/5; diff -r whole new/p");
  check_contains(run(convert + "-o o/ --part 4/4").err, {"nothing to write", "3 shards"});
}

TEST_CASE_FIXTURE(Model, "a part that died is run again") {
  CHECK(interrupt("KILL", "", "--part 2/2 -o o/") == "137\n");
  CHECK(output("ls o | head -n1") == "model-00002-of-00012.safetensors\n");
  // What a filesystem without O_TMPFILE, and a loss of power, would add.
  write("o/.tensorctl-part2-1-0.tmp", "half");
  output("truncate -s 100 o/model-00004*");
  const std::string convert = "tensorctl convert big.safetensors --max-shard-size 1MiB ";
  output(convert + "-o whole/");
  output("for k in 1 2 1; do " + convert + "--part $k/2 -o o/ || exit; done; diff -r whole o");
}

TEST_CASE_FIXTURE(Model, "parts do not mix two conversions, or write over their input") {
  const std::string convert = "tensorctl convert m --max-shard-size 16 ";
  output(convert + "--part 1/2 -o o/; cp -r o kept");
  refuses(convert + "--part 2/2 --dtype bf16 -o o/", {"not write"});
  refuses(convert + "--part 2/2 --dtype i32 -o o/", {"00001-of-00003", "same options"});
  refuses(convert + "--part 1/2 --set-metadata k=v -o o/", {"00001-of-00003", "other bytes", "-f"});
  output("diff -r o kept");
  output(convert + "--part 1/2 --set-metadata k=v -f -o o/");
  check_contains(read("o/model-00003-of-00003.safetensors"), {R"("k":"v")"});
  refuses(convert + "--part 1/2 -f -o m/", {"overlaps"});
  refuses(convert + "--part 1/2 -o m/new/inner/", {"overlaps"});
  refuses("tensorctl convert m/*.safetensors --max-shard-size 16 --part 1/2 -f -o m/",
          {"overlaps"});
}

TEST_CASE_FIXTURE(Model, "--out-dir writes the index of the new shards") {
  output("mkdir d; cp -r m d/text");
  output("tensorctl convert d --dtype bf16 --rename a=z --exclude text/b --out-dir o");
  CHECK(output("jq -cj . o/text/model.safetensors.index.json") ==
        R"({"metadata":{"total_size":16},"weight_map":{"z":"model-00001-of-00003.safetensors",)"
        R"("c":"model-00003-of-00003.safetensors"}})");
  CHECK(output("tensorctl convert m --format npz --out-dir p; jq -r .weight_map.b "
               "p/model.npz.index.json") == "model-00002-of-00003.npz\n");
  CHECK(output("tensorctl convert m --format npy --out-dir q; ls q | wc -l") == "3\n");
  refuses("tensorctl convert m --rename a=b --out-dir r", {"'a'", "'b'"});
  write("s/model.safetensors.index.json", "mine");
  refuses("tensorctl convert m --out-dir s", {"index.json", "exists"});
  CHECK(tree("s") == "model.safetensors.index.json\n");
}

TEST_CASE_FIXTURE(Sandbox, "a folder that --files-from names brings its other files too") {
  write("m/model.safetensors", safetensors_file({{"w", "U8", "[1]", "x"}}));
  write("m/config.json", "{}");
  CHECK(output("echo m | tensorctl convert --files-from - -o o/; ls o") ==
        "config.json\nmodel.safetensors\n");
}

}  // namespace
}  // namespace tensorctl::test
