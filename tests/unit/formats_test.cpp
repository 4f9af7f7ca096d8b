// What is particular to .tensor, raw, npy and safetensors, on files built by hand.

#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

Bundle read(const std::string& content, const ReadOptions& options = {}) {
  const Pipe pipe(content);
  return load(pipe.path(), options);
}

std::string refusal(const std::string& content, const ReadOptions& options = {}) {
  return error_of([&] {
    for (const Tensor& tensor : read(content, options).tensors) data_of(tensor);
  });
}

constexpr const char* kEntry =
    R"("name":"w","dtype":"bfloat16","bits":16,"shape":[2,3],"layout":"ab","device":"cpu","nbytes":12)";

std::string entry_with(const std::string& from, const std::string& to) {
  std::string entry = kEntry;
  return entry.replace(entry.find(from), from.size(), to);
}

TEST_CASE(".tensor is written exactly as documented") {
  const Sandbox box;
  save(box.path("w.tensor"), {{tensor_of("bf16", {2, 3}, counting(0, 12), "w")}});
  CHECK(box.read("w.tensor") == tensor_file(kEntry, counting(0, 12)));
}

TEST_CASE(".tensor: unknown keys are ignored, and unknown dtypes are opaque") {
  const Tensor tensor =
      read(tensor_file(entry_with("\"bfloat16\"", R"("posit16","new":[{}])"), counting(0, 12)))
          .tensors[0];
  CHECK(tensor.dtype.kind() == DTypeKind::kOpaque);
  CHECK(data_of(tensor) == counting(0, 12));
  const std::string blocks = entry_with(R"("bfloat16","bits":16)", R"("q9","bits":48,"block":3)");
  CHECK(read(tensor_file(blocks, counting(0, 12))).tensors[0].dtype.block() == 3);
}

TEST_CASE(".tensor: a header that disagrees with itself is refused") {
  const auto with = [](const char* from, const char* to) {
    return refusal(tensor_file(entry_with(from, to), counting(0, 12)));
  };
  check_contains(with(":12", ":13"), {"'w'", "'nbytes' is 13", "takes 12"});
  check_contains(with(":16", ":8"), {"'w'", "takes 16 bits"});
  check_contains(with("\"ab\"", "\"abc\""), {"'w'", "needs rank 3"});
  check_contains(with("[2,3]", "[2,-3]"), {"'w'", "-3"});
  check_contains(with("[2,3]", "[2.0,3]"), {"'w'", "integer"});
  check_contains(with("[2,3]", "[4294967296,4294967296]"), {"'w'", "64 bits"});
  check_contains(with("\"cpu\"", R"("cpu","codec":"lz9")"), {"'w'", "'lz9'"});
  check_contains(with("\"cpu\"", R"("cpu","shape":[3,2])"), {"'shape' comes twice"});
  check_contains(refusal(tensor_file(kEntry, counting(0, 12), "2")), {"version 2"});
}

TEST_CASE(".tensor: any changed payload byte fails the checksum") {
  const std::string whole = tensor_file(kEntry, counting(0, 12));
  for (size_t i = 0; i < 16; ++i) {
    std::string damaged = whole;
    damaged[whole.size() - 64 + i] ^= 1;
    check_contains(refusal(damaged), {"'w'", "checksum"});
  }
}

TEST_CASE("parts concatenate, and repeated names get suffixes") {
  const Sandbox box;
  const std::string part = tensor_file(kEntry, counting(0, 12));
  const std::string other = tensor_file(entry_with("\"w\"", "\"w.2\""), counting(9, 12));
  const std::string all = part + part + other + part + npy_file("|u1", "()", "x");
  for (const Bundle& bundle : {read(all), load(box.write("tensor.bin", all))}) {
    std::string names;
    for (const Tensor& tensor : bundle.tensors) names += tensor.name + " ";
    CHECK(names == "w w.1 w.2 w.3 tensor ");
    CHECK(data_of(bundle.tensors[2]) == counting(9, 12));
  }
  check_contains(refusal(part + "junk"), {"the input goes on"});
}

TEST_CASE("the short form") {
  const Tensor tensor =
      read(short_form(R"("dtype":"u8","shape":[1,2,1,2],"layout":"nhwc","device":"mps","name":"n")",
                      "abcd"))
          .tensors[0];
  CHECK(tensor.name == "n");
  CHECK(to_string(tensor.device) == "mps");
  CHECK(data_of(logical(tensor)) == "acbd");
  CHECK(read(short_form(R"("dtype":"u8","shape":[1],"layout":"aBcd4b")", "abcd"))
            .tensors[0]
            .nbytes() == 4);
  check_contains(refusal(short_form(R"("dtype":"u8","shape":[2],"layuot":"a")", "ab")),
                 {"'layuot'"});
  check_contains(refusal(short_form(R"("dtype":"u8","shape":[2])", "abc")), {"goes on"});
  check_contains(refusal(short_form(R"("dtype":"u8","shape":[2])", "a")), {"1 byte missing"});
  check_contains(refusal(short_form(R"("dtype":"posit","shape":[2])", "ab")), {"unknown dtype"});
  check_contains(refusal(short_form(R"("shape":)" + std::string(300, '['), "")), {"limit of 256"});
}

TEST_CASE("raw: offsets, byte order and a free extent") {
  const Tensor tensor =
      read(
          "xx" + u8({0, 1, 0, 2, 0, 3, 1, 0}),
          {.dtype = parse_dtype("u16"), .shape = Shape{-1, 2}, .offset = 2, .endian = Endian::kBig})
          .tensors[0];
  CHECK(tensor.shape == Shape{2, 2});
  CHECK(data_of(tensor) == u16({1, 2, 3, 256}));
  CHECK(read("abcde", {.dtype = parse_dtype("int4"), .shape = Shape{-1, 3}}).tensors[0].shape ==
        Shape{3, 3});
  check_contains(refusal("abcde", {.dtype = parse_dtype("u16")}), {"5 bytes", "uint16"});
  check_contains(refusal("abcd", {.dtype = parse_dtype("u8"), .shape = Shape{-1, -1}}), {"one -1"});
}

TEST_CASE("npy: every way to write a header") {
  for (const int version : {1, 2, 3}) {
    for (const char* header : {"{'descr': '<u2', 'fortran_order': False, 'shape': (2,), }",
                               R"({"shape":(2L,),u'descr':"=u2","fortran_order":True}  )",
                               "{'descr': 'uint16', 'fortran_order': False, 'shape': ( 2 , )}\n"}) {
      CHECK(data_of(read(npy_with_header(header, u16({1, 2}), version)).tensors[0]) == u16({1, 2}));
    }
  }
  for (const char* shape : {"(2)", "[2]", "(2.0,)", "(-2,)", "(2,", "('2',)"}) {
    CHECK(refusal(npy_file("|u1", shape, "ab")) != "no error");
  }
  check_contains(refusal(npy_file("<q9", "(1,)", "a")), {"unknown dtype '<q9'"});
  check_contains(refusal(npy_with_header("{}", "", 4)), {"version 4"});
}

TEST_CASE("npy: big-endian, with the halves of a complex value swapped apart") {
  CHECK(data_of(read(npy_file(">u4", "(1,)", "abcd")).tensors[0]) == "dcba");
  CHECK(data_of(read(npy_file(">c8", "(1,)", "abcdefgh")).tensors[0]) == "dcbahgfe");
}

TEST_CASE("npy: void arrays, and objects") {
  const std::string nibbles = npy_file("<V1", "(3,)", u8({0x0f, 0x01, 0x08}));
  CHECK(read(nibbles).tensors[0].dtype.name() == "numpy:<V1");
  CHECK(data_of(read(nibbles, {.dtype = parse_dtype("int4")}).tensors[0]) == u8({0x1f, 0x08}));
  check_contains(refusal(nibbles, {.dtype = parse_dtype("f32")}),
                 {"ReadOptions::dtype contradicts"});
  CHECK(read(npy_file("|V2", "()", "ab")).tensors[0].dtype.name() == "numpy:|V2");
  check_contains(refusal(npy_file("|O", "(2,)", "a pickle")),
                 {"Python objects", "ModelSource::exclude"});
}

TEST_CASE("safetensors: the order is that of the data") {
  const Bundle bundle = read(
      safetensors_with_header(R"( {"b":{"dtype":"U8","shape":[1],"data_offsets":[1,2],"extra":1},)"
                              R"("e":{"dtype":"F32","shape":[0],"data_offsets":[1,1]},)"
                              R"("":{"dtype":"U8","shape":[],"data_offsets":[0,1]}})"
                              "\n",
                              "xy"));
  REQUIRE(bundle.tensors.size() == 3);
  CHECK(bundle.tensors[0].name + bundle.tensors[1].name + bundle.tensors[2].name == "eb");
  CHECK(data_of(bundle.tensors[2]) == "y");
}

TEST_CASE("safetensors: the data must be tiled exactly") {
  const auto two = [](const std::string& name, const std::string& offsets,
                      const std::string& data) {
    return refusal(safetensors_with_header(
        R"({"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},")" + name +
            R"(":{"dtype":"U8","shape":[2],"data_offsets":)" + offsets + "}}",
        data));
  };
  CHECK(two("b", "[2,4]", "abcd") == "no error");
  check_contains(two("b", "[3,5]", "abcde"), {"'b'", "gap or overlap"});
  check_contains(two("b", "[1,3]", "abc"), {"'b'", "gap or overlap"});
  check_contains(two("b", "[2,5]", "abcde"), {"'b'", "takes 2 bytes"});
  check_contains(two("b", "[2,4]", "abcde"), {"goes on"});
  check_contains(two("a", "[2,4]", "abcd"), {"'a'", "twice"});
  check_contains(refusal(safetensors_file({{"a", "F9", "[1]", "a"}})),
                 {"'a'", "unknown dtype 'F9'"});
  check_contains(refusal(safetensors_file({{"a", "F4", "[3]", "ab"}})), {"'a'", "whole bytes"});
  check_contains(refusal(i64({100'000'001}) + "{"), {"limit of 100 MB"});
}

TEST_CASE("safetensors: wider dtypes go first only if alignment needs it") {
  const Sandbox box;
  const auto order_with = [&](std::int64_t bytes) {
    save(box.path("x.safetensors"),
         {{tensor_of("u8", {bytes}, std::string(bytes, 'x'), "u"),
           tensor_of("f32", {}, "abcd", "f")}},
         {.force = true});
    return load(box.path("x.safetensors")).tensors[0].name;
  };
  CHECK(order_with(4) == "u");
  CHECK(order_with(3) == "f");
}

TEST_CASE("a name that is not UTF-8 is judged as it will be stored") {
  const Sandbox box;
  for (const char* name : {"x.tensor", "x.safetensors"}) {
    Bundle bundle{{tensor_of("u8", {}, "a", "\xff")}};
    std::string notes;
    save(box.path(name), bundle, {}, {.on_note = [&](const std::string& note) { notes += note; }});
    check_contains(notes, {"only UTF-8", "'\\xff'"});
    CHECK(load(box.path(name)).tensors.at(0).name == "\\xff");
    bundle.tensors.push_back(tensor_of("u8", {}, "b", "\\xff"));
    check_contains(error_of([&] { save(box.path(name), bundle, {.force = true}); }), {"twice"});
  }
}

}  // namespace
}  // namespace tensorctl::test
