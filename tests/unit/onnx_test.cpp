#include "builders/onnx.h"
#include "support/sandbox.h"

namespace tensorctl::test::onnx {
namespace {

TEST_CASE("onnx: numbers may be packed or not, in pieces and in any order") {
  const Sandbox box;
  const auto read = [&](const std::string& file) {
    return load(box.write("t.pb", file)).tensors.at(0);
  };
  const Tensor floats = read(single(4, 1) + field(1, varint(2) + varint(1)) + field(4, "") +
                             field(4, f32({2, 3})) + integer(2, 1) + integer(1, 2) + single(4, 4));
  CHECK(floats.name == "t");
  CHECK(floats.shape == Shape{2, 1, 2});
  CHECK(data_of(floats) == f32({1, 2, 3, 4}));
  CHECK(data_of(read(integer(5, -2) + vector_of(5, 3) + field(5, varint(300) + varint(0)))) ==
        u16({0xfffe, 300, 0}));
  CHECK(data_of(read(vector_of(1, 1) + single(4, 1) + field(9, f32({2})))) == f32({2}));
}

TEST_CASE("onnx: a constant whose zero was left out is zero") {
  const Sandbox box;
  const Bundle bundle = load(box.write("m.onnx", model_of(constant("c", field(1, "value_int")))));
  CHECK(data_of(bundle.tensors.at(0)) == i64({0}));
}

TEST_CASE("onnx: subgraphs nest up to the limit") {
  const Sandbox box;
  const auto read = [&](int depth) {
    const std::string graph = field(5, vector_of(2, 1) + field(9, "x"));
    return load(box.write("m.onnx", model_of(within_subgraphs(graph, depth))));
  };
  CHECK(data_of(read(256).tensors.at(0)) == "x");
  check_contains(error_of([&] { read(257); }), {"limit of 256"});
}

TEST_CASE("onnx: bad messages are refused") {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"plain words", "neither an ONNX ModelProto nor a TensorProto"},
      {vector_of(1, 2) + field(9, "abc"), "'w': float32 [2] takes 8 bytes, but its raw_data has 3"},
      {vector_of(7, 2) + integer(7, 1), "takes 2 values, but it has 1"},
      {vector_of(1, 1) + field(4, "abc"), "cut short"},
      {vector_of(1, 2), "has no data"},
      {vector_of(0, 0), "no data type"},
      {vector_of(1, -1), "negative"},
      {integer(1, 1LL << 40) + vector_of(1, 1LL << 40), "64 bits"},
      {field(1, std::string(26, '\1')) + vector_of(1, 1), "limit of 26"},
      {vector_of(1, 0, std::string(4097, 'n')), "limit of 4096"},
      {"\x08" + std::string(11, '\xff'), "more than 10 bytes"},
      {model_of(varint(5 << 3 | 2) + varint(9)), "overruns its message"},
      {model_of(integer(5, 1)), "should be a string or a message"},
  };
  const Sandbox box;
  for (const auto& bad : cases) {
    check_contains(error_of([&] { load(box.write("t.pb", bad.first)); }), {bad.second});
  }
}

TEST_CASE("onnx: every cut is named as truncated") {
  const Sandbox box;
  for (const std::string& file : {small_model(), vector_of(1, 2) + field(9, f32({1, 2}))}) {
    for (size_t size = 1; size < file.size(); ++size) {
      check_contains(error_of([&] { load(box.write("m.onnx", file.substr(0, size))); }),
                     {"truncated"});
    }
  }
}

TEST_CASE("onnx: a changed byte gives an Error or data of the right size") {
  const Sandbox box;
  for (size_t at = 0; at < small_model().size(); ++at) {
    for (const int flip : {0x01, 0x02, 0x08, 0x10, 0x80, 0xff}) {
      std::string file = small_model();
      file[at] = static_cast<char>(file[at] ^ flip);
      error_of([&] {
        for (const Tensor& tensor : load(box.write("m.onnx", file)).tensors) {
          const std::string data = data_of(tensor);
          CHECK(std::ssize(data) == tensor.nbytes());
        }
      });
    }
  }
}

}  // namespace
}  // namespace tensorctl::test::onnx
