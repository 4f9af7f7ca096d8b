// What goes into a model that is to be loaded or published, and what stays out.
#include "builders/distributed.h"
#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

struct Publishing : Sandbox {
  void weights(const std::string& path, const std::vector<std::string>& names) const {
    std::vector<Stored> tensors;
    tensors.reserve(names.size());
    for (const std::string& name : names) tensors.push_back({name, "F32", "[2]", f32({1, 2})});
    write(path, safetensors_file(tensors));
  }

  std::string names(const std::string& input) const {
    return output("tensorctl inspect -q --json " + input + " | jq -r .name | xargs");
  }
  std::string tree(const std::string& folder) const {
    return output("cd " + folder + "; find . -type f -printf '%P\\n' | LC_ALL=C sort | xargs");
  }

  // A Lightning-like checkpoint whose head and embedding are one tensor.
  void checkpoint(const std::string& path) const {
    torch::Archive archive;
    const std::string tied = archive.vector({1, 2});
    const std::string moments =
        "}" + torch::number(0) + torch::dict({{"exp_avg", archive.vector({3, 4})}}) + "s";
    write(path, archive.file(torch::dict(
                    {{"state_dict", torch::dict({{"lm_head.weight", tied}, {"wte.weight", tied}})},
                     {"optimizer", torch::dict({{"state", moments}})},
                     {"args", torch::instance("Namespace", {{"hub_token", torch::text("s3cret")},
                                                            {"epochs", torch::number(3)}})}})));
  }
};

TEST_CASE_FIXTURE(Publishing,
                  "the config follows a cast of all the floats, and keeps its other bytes") {
  weights("m/model.safetensors", {"a", "b"});
  const auto config = [](const std::string& dtype) {
    return fmt::format(
        "{{\"z\":  [0.0, Infinity], \"note\": \"\\\"dtype\\\": {{\",\n\t\"dtype\" : \"{0}\", "
        "\"text_config\": {{\"torch_dtype\":\"{0}\", \"dtype\":null}}, \"x\":{{}} }}\n",
        dtype);
  };
  write("m/config.json", config("float32"));
  output(
      "tensorctl convert m --dtype bf16 -o o/; tensorctl repack m --to a --dtype f16 -o r/; "
      "tensorctl view m --shape 1,2 --part 1/1 -o v/");
  CHECK(read("o/config.json") == config("bfloat16"));
  CHECK(read("r/config.json") == config("float16"));
  CHECK(read("v/config.json") == config("float32"));
  notes("tensorctl convert m --dtype bf16 --keep b -o k/", {"keeps its dtype", "'b' is not cast"});
  CHECK(read("k/config.json") == config("float32"));
  write("m/config.json", "\xef\xbb\xbf{\r\n\"dtype\": \"torch.float32\"\r\n}");
  CHECK(output("tensorctl convert m --dtype f16 -o w/; jq -r .dtype w/config.json") == "float16\n");
  write("m/config.json", "{\"dtype\": ");
  refuses("tensorctl convert m --dtype f16 -o x/", {"m/config.json", "JSON"});
}

TEST_CASE_FIXTURE(Publishing, "a dequantized model's config no longer says that it is quantized") {
  write("m/model.safetensors", safetensors_file({{"l.weight", "F8_E4M3", "[1,2]", u8({0x38, 0x40})},
                                                 {"l.weight_scale", "F32", "[1]", f32({3})}}));
  write("m/hf_quant_config.json", "{}");
  const std::string quantization =
      R"("quantization_config": {"quant_method": "fp8", "dtype": "float8"})";
  int run = 0;
  for (const auto& [before, after] :
       torch::Members{{"{" + quantization + "}", "{}"},
                      {"{" + quantization + R"(, "a": 1, "b": 2})", R"({ "a": 1, "b": 2})"},
                      {"{\n \"dtype\": \"float32\",\n " + quantization + "\n}",
                       "{\n \"dtype\": \"bfloat16\"\n}"}}) {
    write("m/config.json", before);
    const std::string folder = fmt::format("o{}/", ++run);
    output("tensorctl convert m --dequantize --dtype bf16 -o " + folder);
    CHECK(read(folder + "config.json") == after);
    CHECK(tree(folder) == "config.json model.safetensors\n");
  }
  output("tensorctl convert m -o same/; cmp m/config.json same/config.json");
}

TEST_CASE_FIXTURE(Publishing, "training state and second copies stay out, but are still listed") {
  weights("t/model.safetensors", {"w"});
  weights("t/consolidated.safetensors", {"twin"});
  weights("t/checkpoint-500/model.safetensors", {"w"});
  checkpoint("t/optimizer.pt");
  for (const std::string name :
       {"config.json", "trainer_state.json", "random_states_0.pkl", "checkpoint-500/config.json"})
    write("t/" + name, "{}");
  notes("tensorctl convert t -o o/",
        {"training state: optimizer.pt",
         "second copy of the weights: checkpoint-500, consolidated.safetensors", "--all-files"});
  CHECK(tree("o") == "config.json model.safetensors\n");
  output("tensorctl convert t -o m.npz");
  CHECK(names("o m.npz") == "w w\n");
  check_contains(names("t"), {"twin", "exp_avg"});
  output(
      "tensorctl convert t --all-files -o all/; tensorctl convert t -t '*exp_avg' -o moment.npy");
  check_contains(names("all"), {"twin", "exp_avg"});
  check_contains(tree("all"), {"trainer_state.json", "checkpoint-500/model.safetensors"});

  checkpoint("last.ckpt");
  notes("tensorctl convert last.ckpt --strip-prefix state_dict. -o c/",
        {"training state: 1 tensor"});
  CHECK(names("c") == "lm_head.weight wte.weight\n");
}

TEST_CASE_FIXTURE(Publishing, "a pipeline keeps its subfolders, and an adapter its stem") {
  write("p/model_index.json", "{}");
  weights("p/all-in-one.safetensors", {"model.diffusion_model.w"});
  weights("p/unet/diffusion_pytorch_model.safetensors", {"a", "b"});
  weights("p/text_encoder/model.safetensors", {"a"});
  write("p/unet/config.json", "{}");
  write("p/text_encoder/config.json", R"({"dtype":"float32"})");
  write("p/scheduler/scheduler_config.json", "{}");
  output("tensorctl convert p --dtype f16 --max-shard-size 4 -o o/");
  CHECK(tree("o") ==
        "model_index.json scheduler/scheduler_config.json text_encoder/config.json "
        "text_encoder/model.safetensors unet/config.json "
        "unet/diffusion_pytorch_model-00001-of-00002.safetensors "
        "unet/diffusion_pytorch_model-00002-of-00002.safetensors "
        "unet/diffusion_pytorch_model.safetensors.index.json\n");
  CHECK(names("o") == "text_encoder/a unet/a unet/b\n");
  CHECK(read("o/text_encoder/config.json") == R"({"dtype":"float16"})");
  output(
      "for k in 2 1; do tensorctl convert p --dtype f16 --max-shard-size 4 --part $k/2 -o parts/; "
      "done; diff -r o parts");

  weights("a/adapter_model.safetensors", {"a", "b"});
  CHECK(output("tensorctl convert a -o lora/; ls lora") == "adapter_model.safetensors\n");
  refuses("tensorctl convert a --max-shard-size 8 -o cut/", {"adapter", "one file"});
}

TEST_CASE_FIXTURE(Publishing, "weights beside the model stay files of their own") {
  weights("m/model.safetensors", {"w"});
  weights("m/adapter_model.safetensors", {"lora"});
  checkpoint("m/sparse_linear.pt");
  write("m/config.json", "{}");
  notes("tensorctl convert m --dtype f16 -o o/", {"sparse_linear.pt is no part of the model"});
  output("cmp {m,o}/adapter_model.safetensors && cmp {m,o}/sparse_linear.pt");
  CHECK(names("o/model.safetensors") == "w\n");
  notes("tensorctl convert m/model.safetensors --dtype f16 -f --out-dir m",
        {"m/config.json is not edited"});
}

TEST_CASE_FIXTURE(Publishing, "a folder without a model does not become one") {
  checkpoint("run/checkpoint-9/optimizer.pt");
  refuses("tensorctl convert run/checkpoint-9 -o o/", {"optimizer.pt", "no model's weights"});
  weights("run/checkpoint-9/model.safetensors", {"w"});
  refuses("tensorctl convert run -o o/", {"name one", "run/checkpoint-9/"});
  checkpoint("last.ckpt");
  notes("tensorctl convert last.ckpt -o o/", {"--strip-prefix state_dict."});
}

TEST_CASE_FIXTURE(Publishing,
                  "--config-from lends a model's other files, and none of its weights") {
  weights("run/w.safetensors", {"w"});
  write("run/config.json", "{}");
  weights("base/model.safetensors", {"old"});
  weights("base/adapter_model.safetensors", {"lora"});
  write("base/adapter_config.json", "{}");
  write("base/tokenizer.json", "{}");
  write("base/config.json", R"({"dtype":"float32","tie_word_embeddings":false})");
  const std::string convert = "tensorctl convert run/w.safetensors --dtype bf16 ";
  CHECK(run(convert + "--config-from base -o o/").err.empty());
  CHECK(tree("o") == "config.json model.safetensors tokenizer.json\n");
  CHECK(names("o") == "w\n");
  CHECK(read("o/config.json") == R"({"dtype":"bfloat16","tie_word_embeddings":false})");
  notes("tensorctl convert run --dtype bf16 --config-from base -o p/ && diff -r o p",
        {"run/config.json is not copied, because base/config.json"});

  notes(convert + "-o q/", {"no config", "--config-from"});
  notes(convert + "--config-from q -o r/", {"no config.json, as q has none"});
  refuses(convert + "--config-from absent -o s/", {"--config-from", "'absent'"});
  refuses(convert + "--config-from base -o s.npz", {"--config-from", "-o DIR/"});
  refuses(convert + "--config-from base --part 1/2 -o base/s/", {"overlaps"});
  checkpoint("last.ckpt");
  refuses("tensorctl convert last.ckpt --tied once --config-from base -o s/",
          {"base/config.json", "lm_head.weight"});
}

TEST_CASE_FIXTURE(Publishing, "the notes on a Lightning checkpoint say what to pass") {
  checkpoint("last.ckpt");
  notes("tensorctl convert last.ckpt -o a/",
        {"no config.json", "--config-from", "become metadata", "--drop-metadata '*'"});
  const Result dropped = run("tensorctl convert last.ckpt --drop-metadata '*' -o b/");
  check_contains(dropped.err, {"without its non-tensor values"});
  CHECK(dropped.err.find("metadata") == std::string::npos);
  weights("w.safetensors", {"state_dict.model.fc.weight", "state_dict.model.fc.bias"});
  notes("tensorctl convert w.safetensors -o c/", {"--strip-prefix state_dict.model.\n"});
}

TEST_CASE_FIXTURE(Publishing, "tied weights") {
  checkpoint("m/pytorch_model.bin");
  check_contains(output("tensorctl inspect m"), {"24 B, of which 8 B is shared"});
  notes("tensorctl convert m -o all/", {"adds 8 B", "--tied once"});
  output("tensorctl convert m --tied once -o once/");
  CHECK(names("once") == "state_dict.wte.weight\n");
  notes("tensorctl convert all --tied once -o again/", {"found no weights"});
  write("m/config.json", R"({"tie_word_embeddings": false})");
  refuses("tensorctl convert m --tied once -o o/", {"m/config.json", "lm_head.weight"});
}

TEST_CASE_FIXTURE(Publishing, "an index matters only where it is needed") {
  weights("m/model.safetensors", {"a"});
  write(
      "m/model.safetensors.index.json",
      R"({"weight_map":{"a":"model-00001-of-00001.safetensors","gone":"model-00001-of-00001.safetensors"}})");
  notes("tensorctl convert m -o a.npy", {"index.json, whose shards are missing"});
  output("mv m/model.safetensors m/model-00001-of-00001.safetensors");
  refuses("tensorctl convert m -o b.npz", {"'gone'", "lacks it"});
  output("tensorctl convert m --exclude gone -o b.npz; tensorctl diff m b.npz -t a");
}

TEST_CASE_FIXTURE(Publishing, "--all-files has diff and check read what they would pass over") {
  for (const std::string folder : {"a", "b"}) {
    weights(folder + "/w.safetensors", {"w"});
    write(folder + "/out.csv", folder == "a" ? "1,2\n" : "1,nan\n");
    write(folder + "/config.json", "{}");
  }
  notes("tensorctl diff a b && tensorctl check b", {"out.csv", "--all-files"});
  CHECK(run("tensorctl diff a b --all-files").status == 1);
  CHECK(run("tensorctl check b --all-files").status == 1);
}

TEST_CASE_FIXTURE(Publishing, "secrets do not go along unannounced, and can be dropped") {
  checkpoint("c.pt");
  const std::string pick = "tensorctl convert c.pt -t state_dict.wte.weight ";
  notes(pick + "-o a.safetensors", {"2 plain values", "'args.hub_token'", "--drop-metadata"});
  notes(pick + "--drop-metadata '*token' --drop-metadata nope -o b.safetensors",
        {"1 plain value ", "'nope' matches no key"});
  output(
      "tensorctl convert c.pt --nested --drop-metadata '*token' -o d.pt; ! grep -l s3cret "
      "b.safetensors d.pt");
  write("card.txt", "\xef\xbb\xbfline 1\r\nline 2\r\n");
  CHECK(output(pick + "--drop-metadata '*' --set-metadata-file card=card.txt | tensorctl inspect "
                      "--metadata --json | jq -c .metadata") ==
        "{\"card\":\"line 1\\nline 2\\n\"}\n");
  refuses(pick + "--set-metadata-file card=absent.txt", {"absent.txt"});
}

TEST_CASE_FIXTURE(Publishing, "--nested casts and prunes in place, and keeps keys and ties") {
  checkpoint("c.pt");
  output("tensorctl convert c.pt --nested --dtype f16 --set-metadata args.epochs=5 -f -o c.pt");
  CHECK(
      output("tensorctl inspect c.pt --json | jq -cj '[.name, .dtype, .alias_of]'") ==
      R"(["state_dict.lm_head.weight","float16",null]["state_dict.wte.weight","float16","state_dict.lm_head.weight"]["optimizer.state.0.exp_avg","float16",null])");
  CHECK(output("tensorctl convert c.pt -t '*avg' --format raw") == u16({0x4200, 0x4400}));
  check_contains(read("c.pt"), {"(J" + u32({0}) + "}", "cm\nNamespace\n"});
  CHECK(output("tensorctl inspect c.pt --metadata --json | jq -cj .metadata") ==
        R"({"args.hub_token":"s3cret","args.epochs":5})");
  output("tensorctl convert c.pt --nested --exclude 'optimizer.*' -o pruned.pt");
  CHECK(names("pruned.pt") == "state_dict.lm_head.weight state_dict.wte.weight\n");

  weights("m.safetensors", {"w"});
  refuses("tensorctl convert c.pt --nested -o o.safetensors", {"torch file"});
  refuses("tensorctl convert c.pt m.safetensors --nested -o o.pt", {"'w'", "no place"});
  refuses("tensorctl convert c.pt --nested --strip-prefix state_dict. -o o.pt", {"renaming"});
  refuses("tensorctl convert c.pt --nested --set-metadata args.epochs=many -o o.pt",
          {"'args.epochs'", "own kind"});
}

}  // namespace
}  // namespace tensorctl::test
