// Quantized layers, and the configs and markers that describe them.
#include <array>
#include <sstream>

#include "builders/data.h"
#include "fuzz/memory_files.h"
#include "fuzz/targets.h"
#include "fuzz/trials.h"

namespace tensorctl::fuzz {
namespace {

using namespace test;

// The first byte says what the text after it is: a model's config, or one of the markers that
// describe its layers.
bool run_quantized(const std::string& input) {
  static const Bundle plain{{tensor_of("e4m3fn", {3, 5}, counting(0, 15), "l.weight"),
                             tensor_of("f32", {2, 2}, counting(0, 16), "l.weight_scale")}};
  if (input.empty()) return false;
  const std::string text = input.substr(1);
  Bundle model = plain;
  DequantizeOptions options{Shape{2, 3}};
  switch (static_cast<std::uint8_t>(input[0]) % 4) {
    case 0:
      for (Tensor& tensor : model.tensors)
        tensor.own_origin().file = memory_file("config.json", text);
      options = {};
      break;
    case 1:
      model.tensors.push_back(tensor_of("u8", {std::ssize(text)}, text, "l.comfy_quant"));
      break;
    case 2:
      model.metadata = {{"_quantization_metadata", text}};
      break;
    default:
      return try_content("x.safetensors",
                         safetensors_file({{"w", "U8", "[2]", "ab"}},
                                          JsonObject().text("DCP_SHARDING_INFO", text).str()));
  }
  return accepts([&] {
    Dequantizer dequantizer(options, kOneThread);
    dequantizer.collect(model);
    dequantizer.apply(std::array{&model});
    require(data_of(model.tensors.at(0), 1).size() == 60, "values are float32");
  });
}

Seeds quantized_seeds() {
  return {R"(0{"a":NaN,"quantization_config":{"quant_method":"fp8","weight_block_size":[2,3]}})",
          R"(0{"quantization":{"config_groups":{"g":{"weights":{"block_structure":[2,4]}}}}})",
          R"(1{"format":"float8_e4m3fn","convrot":false})",
          R"(2{"layers":{"m":{"format":"nvfp4"}}})", R"(3{"w":{"saved_offsets":[0,0]}})"};
}

// Lines of "NAME DTYPE SHAPE [TEXT]" are a layer's tensors, and a last line is its model's config.
bool run_layers(const std::string& input) {
  Bundle model;
  std::istringstream lines(input);
  std::string line;
  return accepts([&] {
    while (std::getline(lines, line) && !line.starts_with('{')) {
      std::string name;
      std::string dtype;
      std::string shape;
      std::string text;
      std::istringstream(line) >> name >> dtype >> shape >> text;
      Tensor tensor{.dtype = parse_dtype(dtype), .shape = parse_shape(shape)};
      tensor.layout = Layout::row_major(tensor.shape.size());
      if (tensor.nbytes() > 1 << 16) return;
      // Text is padded as JSON may be, and numbers with zeros.
      text.resize(tensor.nbytes(), text.starts_with('{') ? ' ' : '\0');
      model.tensors.push_back(tensor_of(dtype, tensor.shape, text, name));
      model.tensors.back().own_origin().file = memory_path("config.json");
    }
    memory_file("config.json", line);
    QuantizationSurvey survey;
    survey.collect(model, true);
    for (const Tensor& tensor : model.tensors) survey.summary_of(tensor);
    Dequantizer dequantizer({}, kOneThread);
    dequantizer.collect(model);
    dequantizer.apply(std::array{&model});
    for (const Tensor& tensor : model.tensors) data_of(tensor, 1);
  });
}

Seeds layers_seeds() {
  const auto seed = [](const std::string& tensors, const char* config = "{}") {
    return tensors + "\n" + config;
  };
  return {seed("qweight i32 3,32\nqzeros i32 2,3\nscales f16 2,32\ng_idx i32 32 \1",
               R"({"quantization_config":{"quant_method":"gptq","bits":3,"group_size":16}})"),
          seed("qweight i32 4,1\nqzeros i32 2,1\nscales f16 2,8"),
          seed("weight_packed i32 2,2\nweight_scale f16 2,1\nweight_shape u8 2 \2\17\n"
               "weight_zero_point i32 1,1",
               R"({"quantization_config":{"config_groups":{"g":{"weights":{"num_bits":4}}}}})"),
          seed("weight u32 2,3\nscales f16 2,2\nbiases f16 2,2",
               R"({"quantization":{"bits":3,"group_size":16}})"),
          seed("w u8 8,1\nw.absmax u8 2\nw.quant_map f32 16\nw.nested_absmax f32 1\n"
               "w.nested_quant_map f32 256\nw.quant_state.bitsandbytes__nf4 u8 99 "
               R"({"shape":[3,5],"blocksize":8,"nested_blocksize":4,"nested_offset":1})"),
          seed("weight i8 2,3\nSCB f32 2"),
          seed("weight u8 2,8\nweight_scale e4m3fn 2,1\nweight_scale_2 f32 1"),
          seed("w_blocks u8 2,3,1,16\nw_scales u8 2,3,1"),
          seed("weight_packed u8 2,16\nweight_scale u8 2,1"),
          seed("weight_packed u8 2,8\nweight_scale e4m3fn 2,1\nweight_global_scale f32 1"),
          seed("qweight i32 1,8\nqzeros i32 1,1\nscales f16 1,8",
               R"({"quantization_config":{"quant_method":"gptq","bits":4}})"),
          seed("w qint8 2,3\nw.q_scale f64 2\nw.q_zero_point i64 2\nw.q_axis i64 1"),
          seed("w_quantized i8 2,3\nw_scale f32 3\nw_zero_point i8 3"),
          seed("weight u8 2,3\nweight_scale f32 2,1\nweight_zero_point u8 2,1"),
          seed("weight e4m3fn 4,6\nweight_scale_inv f32 2,2",
               R"({"quantization_config":{"quant_method":"fp8","weight_block_size":[2,3]}})")};
}

// A config that is edited must still be JSON, and need no second edit.
bool run_config(const std::string& input) {
  static const std::vector<Tensor> tensors = {tensor_of("f16", {1}, "ab")};
  const ModelFolderOptions options{.sources = {memory_path("model")},
                                   .cast_to = tensors[0].dtype,
                                   .dequantized = true,
                                   .untied = input.size() % 2 == 0};
  const auto edit = [&](const std::string& config) {
    memory_file("model/config.json", config);
    return plan_model_folder(tensors, options, kOneThread).copies.at(0).content;
  };
  std::optional<std::string> edited;
  if (!accepts([&] { edited = edit(input); })) return false;
  if (!edited) return true;
  require(accepts([&] { require(!edit(*edited), "a second edit changes nothing"); }),
          "an edited config is JSON");
  return true;
}

Seeds config_seeds() {
  return {R"({"quantization_config":{},"a":[NaN,{"b":"\""}], "t":{"dtype":"float32"}})"};
}

}  // namespace

std::vector<Target> quantization_targets() {
  return {
      {"quantized", run_quantized, quantized_seeds,
       "lib/src/model/quantization/quantization_config lib/src/model/quantization/comfy",
       "json config"},
      {"layers", run_layers, layers_seeds, "lib/src/model/quantization/", "config layers"},
      {"config", run_config, config_seeds, "formats/outputs/model_config lib/src/core/json_edit",
       "json config"},
  };
}

}  // namespace tensorctl::fuzz
