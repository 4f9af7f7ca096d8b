#include "fuzz/targets.h"

#include <fmt/core.h>

#include "builders/distributed.h"
#include "builders/edge.h"
#include "fuzz/seeds.h"
#include "fuzz/trials.h"
#include "store/remote/protocols.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace tensorctl::fuzz {
namespace {

using test::counting;
using test::data_of;
using test::tensor_of;

bool run_tensor(const std::string& input) { return try_content("x.tensor", input); }
bool run_safetensors(const std::string& input) { return try_content("x.safetensors", input); }
bool run_gguf(const std::string& input) { return try_content("x.gguf", input); }

// Five bytes make a header that is valid, and the rest are the chunks.
bool run_codec(const std::string& input) {
  if (input.size() < 5) return false;
  const auto byte = [&](size_t i) { return static_cast<std::uint8_t>(input[i]); };
  const int planes = 1 << (byte(0) % 4);
  const std::string chunks = input.substr(5);
  const std::string header = test::tensor_header(fmt::format(
      R"("name":"w","dtype":"uint8","shape":[{0}],"nbytes":{0},"codec":"zstd","chunk":{1},"planes":{2},"rotate":{3}{4})",
      byte(3) * planes, byte(2) * planes, planes, byte(1),
      byte(4) % 2 == 0 ? "" : fmt::format(R"(,"stored":{})", chunks.size())));
  // No fuzzer would find the checksum, so that of the decoded bytes is taken from the refusal.
  std::string file = header + test::tensor_payload("", chunks);
  try {
    data_of(load(scratch_file("x.tensor", file)).tensors.at(0), 1);
  } catch (const Error& error) {
    // Other errors may quote those words from the input.
    if (error.cause().starts_with("checksum mismatch")) {
      const size_t at = error.cause().find("data gives ");
      const auto crc =
          static_cast<std::uint32_t>(std::stoul(error.cause().substr(at + 11), nullptr, 16));
      file.replace(header.size() + chunks.size(), 4, test::u32({crc}));
    }
  }
  return run_tensor(file);
}

bool run_npy(const std::string& input) {
  try_content("x.npy", input, {.dtype = parse_dtype("int4")});
  return try_content("x.npy", input);
}

bool run_index(const std::string& input) {
  static const std::string first = scratch_file(
      "a.safetensors", written({{tensor_of("f32", {}, "abcd", "f32")}}, "safetensors"));
  static const std::string second =
      scratch_file("b.bin", written({{tensor_of("u8", {1}, "a", "u8")}}, "torch"));
  return try_path(scratch_file("model.safetensors.index.json", input));
}

// The text as a model's config, and as each of the markers that describe its layers.
bool run_quantized(const std::string& input) {
  Bundle model{{tensor_of("e4m3fn", {3, 5}, counting(0, 15), "l.weight"),
                tensor_of("f32", {2, 2}, counting(0, 16), "l.weight_scale")}};
  const auto decodes = [](Bundle bundle, const DequantizeOptions& options) {
    return accepts([&] {
      Dequantizer dequantizer(options);
      dequantizer.collect(bundle);
      dequantizer.apply(std::array{&bundle});
      require(data_of(bundle.tensors.at(0), 1).size() == 60, "values are float32");
    });
  };
  Bundle marked = model;
  marked.tensors.push_back(tensor_of("u8", {std::ssize(input)}, input, "l.comfy_quant"));
  const bool by_marker = decodes(marked, {Shape{2, 3}});
  const bool by_metadata =
      decodes({model.tensors, {{"_quantization_metadata", input}}}, {Shape{2, 3}});
  try_content("x.safetensors",
              written({model.tensors, {{"DCP_SHARDING_INFO", input}}}, "safetensors"));
  for (Tensor& tensor : model.tensors) tensor.own_origin().file = scratch_path("config.json");
  scratch_file("config.json", input);
  return decodes(model, {}) || by_marker || by_metadata;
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
      model.tensors.back().own_origin().file = scratch_path("config.json");
    }
    scratch_file("config.json", line);
    QuantizationSurvey survey;
    survey.collect(model, true);
    for (const Tensor& tensor : model.tensors) survey.summary_of(tensor);
    Dequantizer dequantizer;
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
          seed("w_blocks u8 2,3,1,16\nw_scales u8 2,3,1")};
}

bool run_zip(const std::string& input) {
  return try_content("x.npz", input, {.verify_storages = true});
}

std::string checkpoint_of(const std::string& pickle) {
  return test::zip_file(
      {{"m/data.pkl", pickle + "."}, {"m/data/k", counting(0, 64)}, {"m/data/0", counting(0, 64)}});
}

// The pickle of a checkpoint, in both containers, with storages for it to name.
bool run_pickle(const std::string& input) {
  try_path(scratch_file("x.pt", test::torch::checkpoint(input)));
  const std::string path = scratch_file("x.pt", checkpoint_of(input));
  if (!try_path(path)) return false;
  accepts([&] {
    const Bundle tree = load(path, {.keeps_tree = true});
    if (std::ranges::any_of(tree.tensors, [](const Tensor& t) { return t.nbytes() > 1 << 20; }))
      return;
    save(scratch_path("nested.pt"), tree, {.force = true, .keeps_nesting = true}, {.threads = 1});
    try_path(scratch_path("nested.pt"));
  });
  return true;
}

test::torch::Members dcp_sample() {
  return test::torch::dcp_files({"m", "w"}, {2, 2},
                                {{{0, 0}, {2, 1}, {1, 3}}, {{0, 1}, {2, 1}, {2, 4}}});
}

// The pickle as a checkpoint's .metadata, as a rank of DTensors, and as ZeRO's description of a
// model.
bool run_ranks(const std::string& input) {
  [[maybe_unused]] static const bool prepared = [] {
    for (const char* name : {"dcp", "dtensor", "zero"})
      std::filesystem::create_directory(scratch_path(name));
    for (const auto& [name, content] : dcp_sample()) scratch_file("dcp/" + name, content);
    scratch_file("zero/zero_pp_rank_0_mp_rank_00_optim_states.pt",
                 test::torch::zero_partition(2, 1, {1, 2, 3, 4, 5}));
    return true;
  }();
  scratch_file("dcp/.metadata", input + ".");
  scratch_file("dtensor/rank0.pt", checkpoint_of(input));
  scratch_file("zero/mp_rank_00_model_states.pt", checkpoint_of(input));
  bool accepted = false;
  for (const char* name : {"dcp", "dtensor", "zero"})
    accepted |= try_path(scratch_path(name), {.consolidate = true});
  return accepted;
}

Seeds ranks_seeds() {
  using namespace test::torch;
  Archive archive;
  const std::string strided =
      instance("_StridedShard", {{"dim", number(0)}, {"split_factor", number(2)}});
  return {dcp_sample().back().second, zero_model({}),
          dict({{"w", dtensor({4}, archive.vector({1, 2, 3, 4}), strided + shard(-1), {1, 1},
                              {0, 0})}})};
}

// A config that is edited must still be JSON.
bool run_config(const std::string& input) {
  std::filesystem::create_directory(scratch_path("model"));
  scratch_file("model/config.json", input);
  const auto plan = [] {
    return plan_model_folder(
        {tensor_of("f16", {1}, "ab")},
        {.sources = {scratch_path("model")}, .cast_to = parse_dtype("f16"), .dequantized = true});
  };
  std::optional<std::string> edited;
  if (!accepts([&] { edited = plan().copies.at(0).content; })) return false;
  if (edited) scratch_file("model/config.json", *edited);
  require(accepts([&] { require(!plan().copies.at(0).content, "a second edit changes nothing"); }),
          "an edited config is JSON");
  return true;
}

bool run_onnx(const std::string& input) {
  static const std::string data = scratch_file("data", counting(0, 64));
  return try_content("x.onnx", input, {.format = "onnx"});
}

bool run_text(const std::string& input) {
  static const std::vector<DTypeSummary> dtypes = list_dtypes();
  bool accepted = false;
  for (const std::string format : {"csv", "json"}) {
    accepted |= try_content("x.txt", input, {.format = format});
    for (const DType& dtype :
         {parse_dtype("complex64"), dtypes[input.size() % dtypes.size()].dtype}) {
      accepted |= try_path(scratch_path("x.txt"), {.format = format, .dtype = dtype});
    }
  }
  return accepted;
}

// A shape, a colon and a layout.
bool run_layout(const std::string& input) {
  const size_t colon = input.find(':');
  const std::string name = input.substr(colon + 1);
  accepts([&] {
    require(Layout::from_tag(Layout::from_tag(name).tag()) == Layout::from_tag(name),
            "a tag is canonical");
  });
  bool fits = false;
  accepts([&] {
    const LayoutName layout(name);
    const Shape shape = parse_shape(input.substr(0, colon));
    const std::optional<Layout> to = layout.for_rank(shape.size());
    require(!layout.ranks().empty(), "a layout says what it fits");
    if (!to) return;
    layout.texture_extents(shape);
    strides(shape, *to);
    if (element_count(physical_shape(shape, *to)) > 1 << 16) return;
    const std::string data = test::Random(1).bytes(element_count(shape));
    const Tensor packed = repack(tensor_of("u8", shape, data), {.to = to});
    require(data_of(logical(packed), 1) == data, "a repack can be undone");
    fits = true;
  });
  return fits;
}

bool run_slice(const std::string& input) {
  static const Tensor plain = tensor_of("u8", {2, 3, 4, 5}, counting(0, 120));
  static const Tensor blocked = repack(plain, {.to = Layout::from_tag("aDcB2b3d")});
  static const Tensor quantized = tensor_of("q8_0", {2, 64}, std::string(136, '\1'));
  accepts([&] { data_of(with_values(quantized, parse_slice(input)), 1); });
  accepts([&] {
    data_of(repack(tensor_of("int4", {3, 0}, ""), {.slice = parse_slice(input)}), 1);
  });
  return accepts([&] {
    const Slice slice = parse_slice(input);
    const Tensor cut = repack(plain, {.slice = slice});
    require(cut.shape == sliced_shape(plain.shape, slice), "a slice has the shape foretold");
    require(data_of(cut, 1) == data_of(repack(blocked, {.slice = slice}), 1),
            "a slice does not depend on the layout");
  });
}

bool run_where(const std::string& input) {
  static const std::vector<Tensor> tensors = [] {
    std::vector<Tensor> all;
    for (const DTypeSummary& summary : list_dtypes()) {
      if (!summary.dtype.has_values()) continue;
      all.push_back(
          tensor_of(summary.dtype.name(), {8}, test::Random(2).bytes(summary.dtype.bits())));
    }
    return all;
  }();
  bool counted = false;
  for (const Tensor& tensor : tensors) {
    const auto on_count = [](const Tensor&, std::int64_t count) {
      require(count >= 0 && count <= 8, "a count is within its bound");
    };
    NonzeroOptions options;
    if (!accepts([&] { options.where = parse_condition(input); })) return false;
    counted |= accepts([&] { count_nonzero({&tensor, 1}, options, on_count, {.threads = 1}); });
  }
  return counted;
}

bool run_quantized_file(const std::string& name, const std::string& input) {
  accepts([&] {
    ModelReader reader({.paths = {scratch_file(name, input)}, .dequantize = DequantizeOptions{}},
                       {});
    for (const ModelPart& part : reader.read_all()) {
      for (const Tensor& tensor : part.bundle.tensors) {
        if (tensor.nbytes() <= 1 << 20) test::data_of(tensor, 1);
      }
    }
  });
  return try_content(name, input);
}

constexpr const char* kS3Listing =
    "<ListBucketResult><IsTruncated>true</IsTruncated><Contents><Key>a&amp;b</Key></Contents>"
    "<NextContinuationToken>t</NextContinuationToken></ListBucketResult>";

bool run_protocols(const std::string& input) {
  const auto require_safe = [](const std::string& name) {
    if (accepts([&] { check_remote_name(name); }))
      require(!name.starts_with('/') && ("/" + name + "/").find("/../") == name.npos,
              "a name stays in its folder");
  };
  require_safe(input);
  const std::optional<ContentRange> range = parse_content_range(input);
  require(!range || (range->first >= 0 && range->first <= range->total),
          "a range lies in its file");
  const bool is_hub_path = accepts([&] { require_safe(parse_hub_path("hf://" + input).path); });
  const bool is_hub_listing = accepts([&] { parse_hub_listing(input); });
  const bool is_s3_listing = accepts([&] { parse_s3_listing(input); });
  const bool has_setting = !ini_value(input, "default", "region").empty();
  return !next_page_in(input).empty() || range || is_hub_path || is_hub_listing || is_s3_listing ||
         has_setting;
}

bool run_expression(const std::string& input) {
  static const std::map<std::string, Tensor> operands = {
      {"x", tensor_of("bfloat16", {2, 3, 4}, test::Random(3).bytes(48))},
      {"i", tensor_of("int4", {4}, "\x01\xf0")},
      {"e", tensor_of("float64", {0, 4}, "")}};
  return accepts([&] {
    const Tensor result = Expression(input).evaluate(operands, {.cast = {Overflow::kSaturate}});
    // A long number may ask for any amount of work.
    const auto is_long_number = [](unsigned char a, unsigned char b) {
      return std::isdigit(a) != 0 && std::isalnum(b) != 0;
    };
    if (std::ranges::adjacent_find(input, is_long_number) != input.end() ||
        result.nbytes() > 1 << 20)
      return;
    require(std::ssize(read_bytes(result, {.threads = 1})) == result.nbytes(),
            "a result has its size");
  });
}

bool run_pieces(const std::string& input) {
  static const std::string path =
      scratch_file("pieces.safetensors", test::safetensors_file({{"l.0.q", "U8", "[2]", "ab"},
                                                                 {"l.0.k", "U8", "[2]", "cd"},
                                                                 {"l.1.q", "U8", "[1]", "e"},
                                                                 {"l.1.k", "U8", "[3]", "fgh"}}));
  const size_t separator = std::min(input.find('='), input.size());
  const PiecesRule rule{input.substr(0, separator),
                        input.substr(std::min(separator + 1, input.size()))};
  const ModelOutput output{.path = scratch_path("pieces.tensor"), .write = {.dry_run = true}};
  const bool joins = accepts([&] { concat_model({{path}}, {.joins = {rule}}, output); });
  return accepts([&] { split_model({{path}}, {.cuts = {rule}}, output); }) || joins;
}

std::string delta_base() {
  static const std::string path = scratch_file(
      "old.tensor", written({{tensor_of("bf16", {600}, test::Random(4).bytes(1200))}}, "tensor"));
  return path;
}

// The decoder runs before any checksum is known, so wrong ones do not shield it.
bool run_delta(const std::string& input) {
  try_content("step.tensor", input);
  return accepts([&] {
    const std::string path = scratch_file("step.tensor", input);
    if (std::ranges::any_of(load(path).tensors,
                            [](const Tensor& t) { return t.nbytes() > 1 << 20; }))
      return;
    apply_deltas({{delta_base(), path}},
                 {.path = scratch_path("new.tensor"), .write = {.force = true}}, {.threads = 1});
  });
}

// One for each coding.
Seeds delta_seeds() {
  Seeds seeds;
  for (const auto& [stride, bits] : {std::pair(2000, 0), {100, 1}, {2, 3}, {1, 3}, {0, 0}}) {
    std::string data = stride > 0 ? test::Random(4).bytes(1200) : std::string(1200, 'x');
    for (size_t i = 0; stride > 0 && i < data.size(); i += stride)
      data[i] ^= static_cast<char>(bits);
    const std::string next =
        scratch_file("new.tensor", written({{tensor_of("bf16", {600}, data)}}, "tensor"));
    write_delta({{delta_base(), next}},
                {.path = scratch_path("step.tensor"), .write = {.force = true}});
    std::ostringstream content;
    content << std::ifstream(scratch_path("step.tensor")).rdbuf();
    seeds.push_back(content.str());
  }
  return seeds;
}

bool run_manifest(const std::string& input) {
  return accepts([&] { check_manifest({{delta_base()}}, parse_manifest(input), {.threads = 1}); });
}

Seeds manifest_seeds() {
  const Manifest manifest = hash_model({{delta_base()}});
  return {to_text(manifest, false), to_text(manifest, true)};
}

}  // namespace

const std::vector<Target>& all_targets() {
  static const std::vector<Target> targets = {
      {"tensor", run_tensor, tensor_seeds},
      {"codec", run_codec, codec_seeds},
      {"delta", run_delta, delta_seeds},
      {"manifest", run_manifest, manifest_seeds},
      {"npy", run_npy, npy_seeds},
      {"safetensors", run_safetensors, safetensors_seeds},
      {"index", run_index, index_seeds},
      {"quantized", run_quantized,
       [] {
         return Seeds{
             R"({"a":NaN,"quantization_config":{"quant_method":"fp8","weight_block_size":[2,3]}})",
             R"({"quantization_config":{"config_groups":{"g":{"weights":{"block_structure":[2,4]}}}}})",
             R"({"format":"float8_e4m3fn","convrot":false,"layers":{"m":{"format":"nvfp4"}}})",
             R"({"w":{"saved_offsets":[0,2]}})"};
       }},
      {"layers", run_layers, layers_seeds},
      {"zip", run_zip, zip_seeds},
      {"pickle", run_pickle, pickle_seeds},
      {"ranks", run_ranks, ranks_seeds},
      {"config", run_config,
       [] {
         return Seeds{
             R"({"quantization_config":{},"a":[NaN,{"b":"\""}], "t":{"dtype":"float32"}})"};
       }},
      {"gguf", run_gguf, gguf_seeds},
      {"onnx", run_onnx, onnx_seeds},
      {"text", run_text, text_seeds},
      {"layout", run_layout,
       [] {
         return Seeds{"2,3,5,7:ABcd4b16a4b", "1x3x2x2:nChw8c", "[7]:texture-channels",
                      "(4,4,1,1):OIhw2i2o", ":row-major"};
       }},
      {"slice", run_slice,
       [] {
         return Seeds{"0,:,2:10:2", "...,::-1", "[None,-1, 1:]"};
       }},
      {"tflite", [](const std::string& input) { return run_quantized_file("x.tflite", input); },
       [] {
         return Seeds{test::flat::sparse_tflite(),
                      test::flat::tflite(
                          {test::flat::tflite_tensor(
                               "w", 9, {2, 2}, {{4, test::flat::quantization({1, 2}, {0, 3}, 1)}}),
                           test::flat::tflite_tensor("in", 0, {1, 2})},
                          {"abcd"}, {1})};
       }},
      {"pte", [](const std::string& input) { return try_content("x.pte", input); },
       [] {
         return Seeds{test::flat::pte({1, 2}, test::u8({1, 0}), "abcdefgh"),
                      test::flat::ptd({2}, test::u8({0}), "abcdefgh")};
       }},
      {"picture", [](const std::string& input) { return try_content("x.png", input); },
       [] {
         return Seeds{written({{tensor_of("u16", {1, 2, 2}, "abcdefgh")}}, "png"),
                      test::jpeg_file(false), test::jpeg_file(true)};
       }},
      {"protocols", run_protocols,
       [] {
         return Seeds{"datasets/o/n@refs/pr/1/a/b",        "bytes 5-9/10",
                      "[default]\r\nregion = x\n",         R"(<u>; rel="next")",
                      R"([{"type":"file","path":"a/b"}])", kS3Listing};
       }},
      {"expression", run_expression,
       [] {
         return Seeds{"(x / 5 - [0.4,0.5,1,2]) ** 2 // -x.T[..., None, 0][0]",
                      "argtopk(softmax(x[:, i]), 2, axis=1) << 1 & ~i[0]",
                      "where(isnan(x), 0, clip(x, max=3))[0] @ float32(i)",
                      "pad(reshape(x, 6, -1) @ flip(e, axis=0).T, [[0,1],[2,2]], value=inf)",
                      "std(randn(2, 3) * arange(1, 7, 2), axis=(0, -1), keepdims=True)"};
       }},
      {"pieces", run_pieces,
       [] {
         return Seeds{"l.*.{q,k}=*.qk", "{a,b}{0..0}.*=l.0.*"};
       }},
      {"where", run_where,
       [] {
         return Seeds{"nan", "nonfinite", ">0.5", "abs>=6e4", "==0", "!= -18446744073709551615"};
       }},
  };
  return targets;
}

}  // namespace tensorctl::fuzz
