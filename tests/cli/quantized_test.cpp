// Quantized models: decoded or refused by name, and never cast as if codes were values.
#include <cmath>

#include <fmt/core.h>

#include "builders/onnx.h"
#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

// A tensor of zero bytes.
Stored blank(const std::string& name, const std::string& dtype, const Shape& shape) {
  return {name, dtype, to_string(shape),
          std::string(element_count(shape) * parse_dtype(dtype).bits() / 8, '\0')};
}

struct Quantized : Sandbox {
  const Stored codes = {"l.weight", "F8_E4M3", "[1,2]", u8({0x7e, 0xf6})};  // 448 and -224
  const Stored norm = {"norm.scale", "F32", "[2]", f32({1, 3})};

  static Stored factor(const std::string& name) { return {name, "F32", "[]", f32({0x1p-10F})}; }
  static Stored marker(const std::string& json) {
    return {"l.comfy_quant", "U8", fmt::format("[{}]", json.size()), json};
  }

  void model(const std::vector<Stored>& tensors, const std::string& metadata = "") const {
    write("m/model.safetensors", safetensors_file(tensors, metadata));
  }
  void config(const std::string& settings) const {
    write("m/config.json",
          R"({"limit": [0, Infinity], "quantization_config": {)" + settings + "}}");
  }
  std::string values(const std::string& options = "") const {
    return output("tensorctl convert m --dequantize --format raw " + options);
  }
  std::string listed(const std::string& command) const {
    return output(command + R"( | tensorctl inspect --json | jq -j '.name, ":", .dtype, " "')");
  }
  void undecoded(const std::vector<std::string>& parts) const {
    refuses("tensorctl convert m --dequantize -o out.safetensors", parts);
  }
};

TEST_CASE_FIXTURE(Quantized, "a float8 scale is found under each of its names") {
  for (const std::string name :
       {"scale", "scale_weight", "qscale_weight", "weight_scale", "weight_scale_inv"}) {
    model({codes, factor("l." + name), factor("l.input_scale"), factor("attention.k_scale"), norm});
    CHECK(values("-t l.weight") == f32({0.4375, -0.21875}));
    CHECK(listed("tensorctl convert m --dequantize --dtype bf16") ==
          "l.weight:bfloat16 norm.scale:bfloat16 ");
    refuses("tensorctl convert m --dtype bf16", {"'l.weight'", "--dequantize"});
    refuses("tensorctl repack m --to ba -t l.weight --dtype bf16", {"'l.weight'", "--dequantize"});

    // The library's functions for single tensors know the same names.
    const std::vector<Tensor> tensors = load(path("m")).tensors;
    Scales scales;
    scales.collect(tensors);
    CHECK(data_of(dequantize(tensors[0], scales.of(tensors[0]))) == f32({0.4375, -0.21875}));
    CHECK(scaled_names(tensors).contains("l.weight"));
  }
  model({{"weight", codes.dtype, codes.shape, codes.data}, factor("scale")});
  CHECK(values() == f32({0.4375, -0.21875}));
  model({codes, factor("l.scale"), factor("l.weight_scale")});
  undecoded({"two scales"});
}

TEST_CASE_FIXTURE(Quantized,
                  "a cast leaves every scheme, and one that is not decoded is refused by name") {
  const auto ints = [](const std::string& name, const Shape& shape = {2, 8}) {
    return blank(name, "I32", shape);
  };
  const auto bytes = [](const std::string& name) { return blank(name, "U8", {2, 8}); };
  const auto scales = [](const std::string& name) { return blank(name, "F32", {2, 8}); };
  const Stored int8 = blank("q.weight", "I8", {2, 8});
  const Stored float8_scales = blank("q.weight_scale", "F8_E4M3", {2, 1});
  using Schemes = std::vector<std::pair<std::string, std::vector<Stored>>>;
  const Schemes decoded = {
      {"GPTQ", {ints("q.qweight"), ints("q.qzeros"), scales("q.scales")}},
      {"AWQ", {ints("q.qweight", {8, 1}), ints("q.qzeros"), scales("q.scales")}},
      {"W8A8", {int8, scales("q.weight_scale")}},
      {"scaled float4", {int8, blank("q.scale", "F8_E8M0", {2, 1})}},
      {"pack-quantized", {ints("q.weight_packed"), scales("q.weight_scale")}},
      {"bitsandbytes 8-bit", {int8, scales("q.SCB")}},
      {"bitsandbytes 4-bit",
       {blank("q.weight", "BF16", {8, 1}), scales("q.weight.absmax"), scales("q.weight.quant_map"),
        bytes("q.weight.quant_state.bitsandbytes__nf4")}},
      {"NVFP4", {bytes("q.weight"), float8_scales, scales("q.weight_scale_2")}},
      {"NVFP4", {bytes("q.weight_packed"), float8_scales, scales("q.weight_global_scale")}},
      {"MXFP4", {bytes("q.weight_packed"), bytes("q.weight_scale")}},
      {"MXFP4", {bytes("q.down_blocks"), bytes("q.down_scales")}},
      {"MLX", {blank("q.weight", "U32", {2, 8}), scales("q.scales"), scales("q.biases")}},
      {"ONNX", {bytes("W_quantized"), scales("W_scale"), bytes("W_zero_point")}}};
  const Schemes refused = {
      {"W4A16_AWQ", {bytes("q.weight"), scales("q.weight_scale"), scales("q.pre_quant_scale")}},
      {"torchao", {blank("q._weight_qdata", "I8", {2, 8}), scales("q._weight_scale")}},
      {"quanto", {bytes("q.weight._data._data"), scales("q.weight._scale")}},
      {"hqq", {bytes("q.W_q"), ints("q.nbits", {}), scales("q.zero"), scales("q.scale")}},
      {"exl2", {ints("q.q_weight"), ints("q.q_invperm"), scales("q.q_scale_max")}},
      {"exl3", {blank("q.trellis", "I16", {2, 8}), scales("q.suh"), scales("q.svh")}},
      {"aqlm", {blank("q.codes", "I16", {2, 8}), scales("q.codebooks"), scales("q.scales")}},
      {"Marlin", {ints("q.B"), scales("q.s")}},
      {"scheme is unknown", {int8, scales("q.novel_scales")}}};
  for (const Schemes& schemes : {decoded, refused}) {
    for (const auto& [scheme, layer] : schemes) {
      model(layer);
      notes(
          "tensorctl convert m --dtype f16 | tensorctl diff - m --json | jq -se 'all(.dtype_a == "
          ".dtype_b)'",
          {"not cast"});
      check_contains(output("tensorctl inspect m --json | jq .quantization.scheme"),
                     {scheme.substr(scheme.rfind(' ') + 1)});
    }
  }
  for (const auto& [scheme, layer] : refused) {
    std::vector<Stored> mixed = layer;
    mixed.insert(mixed.begin(), {codes, factor("l.weight_scale")});
    model(mixed);
    undecoded({"m/model.safetensors", scheme});
    CHECK(values("-t 'l.*'") == f32({0.4375, -0.21875}));
  }
}

TEST_CASE_FIXTURE(Quantized, "a cast leaves scales exact, and casts the rest") {
  model({{"l.weight", "I8", "[1,2]", u8({1, 2})},
         {"l.weight_scale", "F32", "[1,1]", f32({0.0123456F})},
         norm});
  CHECK(notes("tensorctl convert m --dtype bf16 | tensorctl convert -t l.weight_scale --format raw",
              {"not cast", "--dequantize"}) == f32({0.0123456F}));
  CHECK(listed("tensorctl convert m --dtype bf16") ==
        "l.weight:int8 l.weight_scale:float32 norm.scale:bfloat16 ");
  CHECK(listed("tensorctl convert m --dtype bf16 --cast-all -t 'l.*'") ==
        "l.weight:bfloat16 l.weight_scale:bfloat16 ");
}

TEST_CASE_FIXTURE(Quantized, "what looks like plain float8 but is not") {
  model({codes, factor("l.weight_scale"), blank("l.pre_quant_scale", "F32", {2})});
  undecoded({"pre_quant_scale"});
  model({codes, factor("l.weight_scale"), marker(R"({"format": "mxfp8"})")});
  undecoded({"ComfyUI's mxfp8"});
  model({blank("l.weight", "I8", {2, 2}), factor("l.weight_scale"),
         marker(R"({"format": "int8", "convrot": true})")});
  undecoded({"convrot"});
  model({codes, factor("l.weight_scale")},
        R"({"_quantization_metadata": "{\"layers\": {\"l\": {\"format\": \"nvfp4\"}}}"})");
  undecoded({"ComfyUI's nvfp4"});

  model({codes, factor("l.weight_scale"), marker(R"({"format": "float8_e4m3fn"})"),
         blank("scaled_fp8", "F8_E4M3", {2})});
  CHECK(values() == f32({0.4375, -0.21875}));
  config(R"("quant_method": "novel")");
  undecoded({"unknown quant_method 'novel'"});
  config(
      R"("quant_method": "compressed-tensors", "transform_config": {"v": 1}, "sparsity_config": {})");
  undecoded({"transform_config"});
}

TEST_CASE_FIXTURE(Quantized, "a shard without the other half of a layer") {
  model({codes});
  config(R"("quant_method": "fp8")");
  undecoded({"'l.weight'", "whole folder"});
  refuses("tensorctl convert m --dtype bf16", {"'l.weight'"});
  model({factor("l.weight_scale_inv"), norm});
  undecoded({"'l.weight_scale_inv'", "its quantized weight is not among the inputs"});

  write("a.safetensors", safetensors_file({codes}));
  write("b.safetensors", safetensors_file({factor("l.scale")}));
  output(
      "tensorctl convert a.safetensors -o a.tensor; tensorctl convert b.safetensors -o b.tensor");
  refuses("cat a.tensor b.tensor | tensorctl convert --dequantize -o out.tensor", {"later part"});
}

TEST_CASE_FIXTURE(Quantized, "which elements share a scale") {
  model({{"a.weight", "F8_E4M3", "[1,64]", std::string(32, '\x40') + std::string(32, '\xc8')},
         {"a.weight_scale_inv", "U8", "[1,2]", u8({126, 128})}});
  CHECK(values() == repeated(f32({1}), 32) + repeated(f32({-8}), 32));

  model(
      {{"w", "F8_E4M3", "[2,2]", std::string(4, '\x38')}, {"w_scale", "F32", "[2]", f32({2, 3})}});
  undecoded({"row", "column", "--block-size"});
  CHECK(values("--block-size 1,2") == f32({2, 2, 3, 3}));
  CHECK(values("--block-size 2,1") == f32({2, 3, 2, 3}));

  model({{"l.weight", "F8_E4M3", "[1,5]", std::string(5, '\x38')},
         {"l.weight_scale", "F32", "[1,2]", f32({2, 3})}});
  const std::string group = R"("a": {"weights": {"group_size": 4}})";
  config(R"("config_groups": {)" + group + "}");
  CHECK(values() == f32({2, 2, 2, 2, 3}));
  config(R"("config_groups": {)" + group + R"(, "b": {"weights": {"block_structure": [1, 3]}}})");
  undecoded({"[1,4]", "[1,3]", "--block-size"});
}

TEST_CASE_FIXTURE(Quantized, "reports say when they see codes, and take --dequantize") {
  model({codes, factor("l.weight_scale")});
  write("original.safetensors",
        safetensors_file({{"l.weight", "F32", "[1,2]", f32({0.4375, -0.21875})}}));
  const Result blind = run("tensorctl diff m original.safetensors");
  CHECK(blind.status == 1);
  check_contains(blind.err, {"'l.weight'", "--dequantize"});
  CHECK(output("tensorctl diff m original.safetensors --dequantize") == "1 tensor: 1 equal\n");
  CHECK(run("tensorctl diff m m").err.empty());
  notes("tensorctl inspect m --stats", {"--dequantize"});
  CHECK(output("tensorctl inspect m --stats --dequantize --json | jq .stats.max") == "0.4375\n");
}

TEST_CASE_FIXTURE(Quantized, "quantizing refuses what it would get wrong") {
  const auto weight = [](const std::string& name, float last, int columns = 32) {
    return Stored{name, "F32", fmt::format("[2,{}]", columns),
                  repeated(f32({1}), 2 * columns - 1) + f32({last})};
  };
  for (const std::string scheme : {"fp8", "fp8-block", "int8", "q8_0", "q4_1"}) {
    for (const float value : {NAN, INFINITY}) {
      model({weight("l.weight", value)});
      refuses("tensorctl convert m -o q.tensor --quantize " + scheme,
              {"'l.weight'", "NaN", "--keep"});
    }
  }
  model({weight("l.weight", 1e9)});
  refuses("tensorctl convert m -o q.gguf --quantize q8_0", {"'l.weight'", "float16"});
  refuses("tensorctl convert m -o q.gguf --quantize q4_k", {"'l.weight'", "whole blocks"});
  refuses("tensorctl convert m -o q.gguf --quantize q3_k", {"'q3_k'", "q4_k"});
  model({codes, factor("l.weight_scale")});
  refuses("tensorctl convert m -o q/ --quantize int8", {"'l.weight'", "--dequantize"});

  model({weight("l.weight", 2), weight("embed_tokens.weight", 2), weight("k.weight", 2), norm});
  CHECK(listed("tensorctl convert m --quantize int8 --keep 'k.*' --dtype bf16") ==
        "l.weight:int8 l.weight_scale:float32 embed_tokens.weight:bfloat16 k.weight:float32 "
        "norm.scale:bfloat16 ");
  notes("tensorctl convert m --quantize int8 -o q/", {"not quantized: 2 tensors"});
  CHECK(output("jq -c '.quantization_config.ignore[:2]' q/config.json") ==
        "[\"embed_tokens\",\"lm_head\"]\n");
}

TEST_CASE_FIXTURE(Quantized, "an ONNX node declares its codes, whatever their names") {
  using onnx::field;
  write("q.onnx",
        onnx::model_of(field(5, onnx::vector_of(3, 2, "w") + field(9, u8({1, 2}))) +
                       field(5, onnx::vector_of(1, 1, "s") + field(9, f32({0.1F}))) +
                       field(1, field(1, "w") + field(1, "s") + field(4, "DequantizeLinear"))));
  CHECK(output("tensorctl convert -q q.onnx --dequantize --format raw") == f32({0.1F, 0.2F}));
  CHECK(listed("tensorctl convert q.onnx --dtype f16") == "w:int8 s:float32 ");
}

}  // namespace
}  // namespace tensorctl::test
