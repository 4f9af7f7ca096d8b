#include "fuzz/seeds.h"

#include <zstd.h>

#include "builders/gguf.h"
#include "builders/onnx.h"
#include "builders/torch.h"
#include "fuzz/trials.h"

namespace tensorctl::fuzz {
namespace {

using namespace test;
using namespace std::string_literals;

Tensor sample(const std::string& dtype, const Shape& shape) {
  const Tensor description{
      .dtype = parse_dtype(dtype), .shape = shape, .layout = Layout::row_major(shape.size())};
  return tensor_of(dtype, shape, counting(1, static_cast<int>(description.nbytes())), dtype);
}

Bundle model() {
  Bundle bundle{
      {sample("f32", {2, 3}), sample("i64", {}), sample("f16", {0, 2}), sample("bool", {3})},
      {{"step", "100"}, {"list", "[1,{\"a\":null}]", true}}};
  bundle.tensors[0].device = parse_device("cuda:1");
  return bundle;
}

Seeds each_dtype(const std::string& format, const std::vector<std::string>& dtypes) {
  Seeds seeds;
  for (const std::string& dtype : dtypes)
    seeds.push_back(written({{sample(dtype, {2, 4})}}, format));
  return seeds;
}

std::string zstd_frame(const std::string& content) {
  std::string frame(ZSTD_compressBound(content.size()), '\0');
  frame.resize(ZSTD_compress(frame.data(), frame.size(), content.data(), content.size(), 1));
  return frame;
}

// Room in a header for numbers to grow. Seeds with it hold no data, so any extent fits them.
std::string slack() { return repeated(" ", 64); }

Tensor compressible() { return tensor_of("bf16", {300}, repeated("a?b?c?", 100)); }

}  // namespace

Seeds tensor_seeds() {
  const std::string plain = written(model(), "tensor");
  const Tensor blocked = repack(sample("int4", {1, 3, 2, 2}), {.to = Layout::from_tag("aBcd4b")});
  const std::string odd = written(
      {{blocked, sample("q4_0", {32}), view(sample("u8", {6}), parse_dtype("p24", 24))}}, "tensor");
  return {
      plain,
      odd,
      odd + odd,
      zstd_frame(plain),
      tensor_file(
          R"("name":"e","dtype":"int4","shape":[2,0,3],"layout":"cBa2b","nbytes":0)" + slack(), ""),
      written({{compressible()}}, "tensor", true),
      short_form(
          R"("dtype":"u8","shape":[1,2,1,2],"layout":"nhwc","device":"mps","name":"n","bits":8)",
          "abcd")};
}

Seeds codec_seeds() {
  const std::string frame = zstd_frame(std::string(40, 'x'));
  const auto length = static_cast<std::uint32_t>(frame.size());
  const std::string two_planes = u32({40, length}) + counting(0, 40) + frame;
  return {u8({0, 0, 8, 20, 0}) + u32({8}) + counting(0, 8) + u32({8}) + counting(8, 8) + u32({4}) +
              "abcd",
          u8({1, 1, 40, 80, 1}) + two_planes + two_planes,
          u8({0, 0, 40, 40, 0}) + u32({length}) + frame,
          u8({3, 9, 1, 1, 1}) + u32({1, 1, 1, 1, 1, 1, 1, 1}) + counting(0, 8)};
}

Seeds npy_seeds() {
  Seeds seeds = each_dtype("npy", {"f32", "bool", "complex64"});
  seeds.insert(
      seeds.end(),
      {seeds[0] + seeds[1], npy_file(">i2", "(2, 3)", counting(0, 12), true),
       npy_file(">f4", "(2, 0, 3)" + slack(), "", true), npy_file("<S2", "(0,)" + slack(), ""),
       npy_file("<V2", "(2,)", "abcd"), npy_file("<U1", "()", "abcd"),
       npy_file("<M8[ns]", "(1,)", counting(0, 8)), npy_file("|O", "(1,)", "N."),
       npy_with_header("{'descr': [('a', '<f4', (2,)), (('t', u'b\\x41'), [('c', "
                       "'|S1')])], 'fortran_order': False, 'shape': (1L,)}",
                       counting(0, 9), 3)});
  return seeds;
}

Seeds safetensors_seeds() {
  Seeds seeds = each_dtype("safetensors", {"bf16", "e2m1", "float6_e2m3fn"});
  seeds.push_back(written(model(), "safetensors"));
  seeds.push_back(safetensors_file({{"e", "F4", "[2,0,4]" + slack(), ""}}));
  return seeds;
}

Seeds index_seeds() {
  return {R"({"metadata":{"total_size":28},"weight_map":{"f32":"a.safetensors","u8":"./b.bin"}})",
          R"({"weight_map":{"f32":"a.safetensors","u8":"both-00001-of-00002.safetensors"}})"};
}

Seeds zip_seeds() {
  Bundle arrays = model();
  arrays.metadata.clear();
  const std::string view = torch::view_of(1, {2, 2}, {1, 2});
  return {written(arrays, "npz"),
          written(arrays, "npz", true),
          written(model(), "torch"),
          written({{sample("e2m1", {2, 4}), sample("e5m2", {3})}}, "torch"),
          zip_file({{"a.npy", npy_file(">u2", "(2,)", "abcd")}}),
          zip_file({{"m/data.pkl", view + "."},
                    {"m/byteorder", "big"},
                    {"m/data/k", counting(0, 6)},
                    {"m/constants.pkl", "N."},
                    {"m/extra/tensorctl-metadata.json", R"({"a":1})"}})};
}

Seeds pickle_seeds() {
  using namespace torch;
  const std::string view = view_of(1, {2, 2}, {1, 2});
  const size_t start = view.find('(') + 1;
  const std::string arguments = view.substr(start, view.size() - start - 2);
  const auto call = [](const std::string& callee, const std::string& with) {
    return "c" + callee + "\n(" + with + "tR";
  };
  const auto rebuild = [&](const std::string& name, const std::string& with) {
    return call("torch._utils\n_rebuild_" + name, with);
  };
  const std::string dtype = call("numpy\ndtype", text("u2")) + "(K\3" + text("<") + "NNtb";
  const std::string one = "G\x3f\xf0\0\0\0\0\0\0"s;
  const std::string ours = written({{sample("u8", {2, 3})}}, "torch");
  const size_t begin = ours.find("\x80\x02}");
  return {
      ours.substr(begin, ours.find("tRs.") + 3 - begin),
      "}" + text("a") + view + "q\1s" + text("b") + "]h\1aK\7a" + one + "a\x88" + "as",
      rebuild("tensor_v3", arguments + "\x89Nctorch\nint8\n}" + text("neg") + "\x88s"),
      rebuild("parameter", view + "\x88N"),
      rebuild("qtensor", arguments + "(N" + one + "K\0t"s),
      rebuild("sparse_tensor", call("torch.serialization\n_get_layout", text("torch.sparse_coo")) +
                                   "(" + view + view + tuple({2}) + "t"),
      rebuild("meta_tensor_no_storage", "ctorch\nfloat16\n" + tuple({2, 3})),
      rebuild("device_tensor_from_cpu_tensor",
              view + "N" + call("torch\ndevice", text("xla") + "K\1")),
      call("torch._tensor\n_rebuild_from_type_v2",
           "ctorch._utils\n_rebuild_tensor\nN(" + arguments + "t}"),
      call("collections\nOrderedDict", "") + text("_modules") + "}" + text("fc") + view + "ss",
      call("numpy.core.multiarray\n_reconstruct", "") + "(K\1" + tuple({2}) + dtype +
          "\x89U\4abcdtb",
      call("numpy._core.numeric\n_frombuffer",
           "C\4abcd" + dtype + tuple({1, 2}) + text("K") + tuple({1, 0})),
      call("numpy.core.multiarray\nscalar", dtype + call("_codecs\nencode", text("ab"))),
      "\x80\4\x8c\1m\x94\x8c\1C\x93)\x81}" + text("x") + "I12\n(L5L\nJ\1\2\3\4l\x86sb"};
}

Seeds gguf_seeds() {
  using namespace gguf;
  const std::string big_endian = "GGUF\0\0\0\3\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\0"s +
                                 "\0\0\0\0\0\0\0\1w\0\0\0\1\0\0\0\0\0\0\0\x20\0\0\0\2"s +
                                 std::string(15, '\0');
  return {small_file(), big_endian + counting(0, 18),
          gguf_file({pair("general.alignment", 4, u32({32})), pair("f", 6, f32({1})),
                     pair("n", 9, u32({9}) + i64({1}) + u32({8}) + i64({1}) + text("s"))},
                    {entry("q", {256}, 12, 0), entry("odd", {1}, 99, 160)}, counting(0, 164))};
}

Seeds onnx_seeds() {
  using namespace onnx;
  const auto pair = [](int number, const std::string& key, const std::string& value) {
    return field(number, field(1, key) + field(2, value));
  };
  const std::string external = vector_of(2, 4, "e") + integer(14, 1) +
                               pair(13, "location", "data") + pair(13, "offset", "2") +
                               pair(13, "length", "4");
  const std::string indices = vector_of(7, 1, "i") + integer(7, 1);
  const std::string sparse =
      field(1, vector_of(1, 1) + single(4, 1)) + field(2, indices) + integer(3, 4);
  const std::string codes = vector_of(3, 2, "q") + field(9, "ab");
  const std::string dequantize = field(1, "q") + field(1, "s") + field(4, "DequantizeLinear") +
                                 field(5, field(1, "axis") + integer(3, 0));
  const std::string function = field(1, "f") + field(11, field(1, "d") + field(10, codes));
  const std::string constants = constant("t", field(1, "value") + field(5, codes)) +
                                constant("n", field(1, "value_int") + integer(3, 7)) +
                                constant("s", field(1, "value_strings") + field(9, "s"));
  Seeds seeds = each_dtype("onnx", {"f32", "int4", "complex64"});
  seeds.insert(
      seeds.end(),
      {small_model(), model_of(field(5, codes) + field(1, dequantize)),
       model_of("") + field(25, function) + field(20, field(1, constants)),
       model_of(field(5, external) + field(15, sparse)) + pair(14, "k", "v") + field(2, "p"),
       vector_of(10, 2) + field(5, varint(0x3c00) + varint(1)), vector_of(8, 1) + field(6, "s")});
  return seeds;
}

Seeds text_seeds() {
  const auto choosing = [](const std::string& dtype) {
    const std::vector<DTypeSummary> all = list_dtypes();
    size_t choice = 128;
    while (all[choice % all.size()].dtype.name() != dtype) ++choice;
    return std::string(1, static_cast<char>(choice));
  };
  return {"c-" + written({{sample("f32", {2, 4})}}, "csv"),
          "c-" + written({{sample("i64", {2, 4})}}, "csv"),
          "j-" + written({{sample("f16", {2, 2, 2})}}, "json"),
          "c-" + written({{sample("bool", {2, 2})}}, "tsv"),
          "c-\xef\xbb\xbfsep=;\r\nTitle\r\na;b\r\n\r\n1,5;\"2,5\"\r\n# note\r\nnan;-inf\r\n",
          "c-\xff\xfe" + u16({'1', '\t', '2', '\n'}),
          "c- 1  2e3\n 3  18446744073709551616.0\n",
          R"(j-[[NaN, "inf"], [-0.0, 1e300]])",
          "j" + choosing("int4") + "[1,-8]",
          "c" + choosing("complex64") + "1.5-2j,3j\n"};
}

}  // namespace tensorctl::fuzz
