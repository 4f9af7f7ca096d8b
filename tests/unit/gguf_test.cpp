#include "builders/gguf.h"
#include "support/sandbox.h"

namespace tensorctl::test::gguf {
namespace {

TEST_CASE("gguf: tensors come in the order of their data, with their axes reversed") {
  const Sandbox box;
  for (const std::uint32_t version : {2, 3}) {
    const std::string file = gguf_file(
        {}, {entry("late", {3, 2}, kInt8, 64), entry("odd", {5}, 99, 32), entry("first", {}, 0, 0)},
        counting(0, 70), version);
    const Pipe pipe(file);
    for (const std::string& path : {box.write("m.gguf", file), pipe.path()}) {
      const std::vector<Tensor> tensors = load(path).tensors;
      REQUIRE(tensors.size() == 3);
      CHECK(tensors[0].name == "first");
      CHECK(data_of(tensors[0]) == counting(0, 4));
      CHECK(tensors[1].origin().unreadable == "ggml type 99 is not known");
      CHECK(tensors[2].shape == Shape{2, 3});
      CHECK(data_of(tensors[2]) == counting(64, 6));
    }
  }
}

TEST_CASE("gguf: a repeated key keeps its first value, with a note") {
  const Sandbox box;
  const std::string file =
      gguf_file({pair("k", 6, f32({2})), pair("s", 8, text("1")), pair("k", 7, u8({1}))}, {});
  CHECK(load(box.write("m.gguf", file)).metadata ==
        std::vector<MetadataEntry>{{"k", "2.0", true}, {"s", "1", false}});
  check_contains(box.run("tensorctl inspect m.gguf").err, {"'k' is repeated"});
}

TEST_CASE("gguf: bad headers are refused") {
  std::string nested;
  for (int i = 0; i < 300; ++i) nested += u32({9}) + i64({1});
  const std::string data = counting(0, 64);
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"lmgg" + counting(1, 40), "does not start with 'GGUF'"},
      {gguf_file({}, {}, "", 1), "version 1"},
      {"GGUF" + u32({3}) + i64({-1, 0}), "limit of 500000"},
      {gguf_file({pair("k", 13, "")}, {}), "unknown metadata type 13"},
      {gguf_file({pair("k", 8, i64({-1}))}, {}), "limit of 100 MB"},
      {gguf_file({pair("k", 9, nested)}, {}), "limit of 256"},
      {gguf_file({pair("general.alignment", 4, u32({0}))}, {}), "general.alignment is '0'"},
      {gguf_file({}, {entry("w", Shape(27, 1), 0, 0)}, data), "'w': rank 27"},
      {gguf_file({}, {entry("w", {1LL << 40, 1LL << 40}, 0, 0)}, data), "64 bits"},
      {gguf_file({}, {entry("w", {31}, 2, 0)}, data), "blocks of 32"},
      {gguf_file({}, {entry("w", {1}, 0, 4)}, data), "multiple of the alignment"},
      {gguf_file({}, {entry("v", {9}, 0, 0), entry("w", {1}, 0, 32)}, data), "overlap"},
      {gguf_file({}, {entry("w", {1}, 0, 0), entry("w", {1}, 0, 32)}, data), "comes twice"},
      {gguf_file({}, {entry("w", {1}, 0, 0)}, data), "the input goes on"},
  };
  const Sandbox box;
  for (const auto& bad : cases) {
    check_contains(error_of([&] { load(box.write("m.gguf", bad.first)); }), {bad.second});
  }
}

TEST_CASE("gguf: every cut is named as truncated, from the header alone") {
  const Sandbox box;
  const std::string file = small_file();
  for (size_t size = 1; size < file.size(); ++size) {
    check_contains(error_of([&] { load(box.write("m.gguf", file.substr(0, size))); }),
                   {"truncated"});
  }
}

TEST_CASE("gguf: a changed byte gives an Error or data of the right size") {
  const Sandbox box;
  for (size_t at = 0; at < small_file().size(); ++at) {
    for (const int flip : {0x01, 0x08, 0x80, 0xff}) {
      std::string file = small_file();
      file[at] = static_cast<char>(file[at] ^ flip);
      error_of([&] {
        for (const Tensor& tensor : load(box.write("m.gguf", file)).tensors) {
          const std::string data = data_of(tensor);
          CHECK(std::ssize(data) == tensor.nbytes());
        }
      });
    }
  }
}

}  // namespace
}  // namespace tensorctl::test::gguf
