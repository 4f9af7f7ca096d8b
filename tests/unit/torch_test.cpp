// Checkpoints built by hand, in the legacy container. The interop tests use real torch.
#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

using namespace std::string_literals;

std::string text(const std::string& value) {
  return "X" + u32({static_cast<std::uint32_t>(value.size())}) + value;
}

std::string tuple(const Shape& values) {
  std::string opcodes = "(";
  for (const std::int64_t value : values) opcodes += "\x8a\x08" + i64({value});
  return opcodes + "t";
}

// A view of the one storage, which holds the bytes 0 to 5.
std::string view_of(char offset, const Shape& shape, const Shape& strides) {
  return "ctorch._utils\n_rebuild_tensor\n((" + text("storage") + "ctorch\nByteStorage\n" +
         text("k") + text("cuda:1") + "K\x06NtQK" + offset + tuple(shape) + tuple(strides) + "tR";
}

std::string checkpoint(const std::string& object) {
  const bool has_storage = object.find("ByteStorage") != std::string::npos;
  return "L119547037146038801333356L\n.K\x01.}." + object + ".]" +
         (has_storage ? text("k") + "a." + i64({6}) + counting(0, 6) : ".");
}

Bundle read(const std::string& object) { return load(Pipe(checkpoint(object)).path()); }

std::string refusal(const std::string& object) {
  return error_of([&] { read(object); });
}

TEST_CASE("a strided view, and one that reaches past its storage") {
  const Tensor tensor = read(view_of(1, {2, 2}, {1, 2})).tensors.at(0);
  CHECK(data_of(logical(tensor)) == u8({1, 3, 2, 4}));
  CHECK(to_string(tensor.device) == "cuda:1");
  check_contains(refusal("}" + text("w") + view_of(3, {2, 2}, {1, 2}) + "s"),
                 {"'w'", "byte 7 of a storage of 6"});
  check_contains(refusal(view_of(5, {2}, {-1})), {"strides [-1]"});
  check_contains(refusal(view_of(0, {3, 3}, {INT64_MAX, 1})), {"64 bits"});
  const Tensor huge = read(view_of(0, {std::int64_t{1} << 31}, {0})).tensors.at(0);
  check_contains(error_of([&] { data_of(huge); }), {"limit of 1 GiB", "--expand"});
  CHECK(read(view_of(9, {0}, {1})).tensors.at(0).shape == Shape{0});
}

TEST_CASE("tied weights are listed as aliases, and written under every name") {
  const Sandbox box;
  box.write("a.pt",
            checkpoint("}" + text("a") + view_of(0, {6}, {1}) + "q\1s" + text("b") + "h\1s"));
  check_contains(box.output("tensorctl inspect a.pt"), {"alias of a"});
  check_contains(box.output("tensorctl inspect a.pt -t b --json"), {R"("alias_of":"a")"});
  CHECK(box.output("tensorctl convert a.pt --format safetensors")
            .ends_with(counting(0, 6) + counting(0, 6)));
}

TEST_CASE("a cycle ends, and colliding paths stay apart") {
  const Bundle bundle = read("}q\1" + text("self") + "h\1s" + text("a.0") + view_of(0, {}, {}) +
                             "s" + text("a") + "]" + view_of(1, {}, {}) + "as");
  REQUIRE(bundle.tensors.size() == 2);
  CHECK(bundle.tensors[0].name == "a.0");
  CHECK(bundle.tensors[1].name == "a.0.1");
}

TEST_CASE("shared plain values are kept under each name") {
  const Bundle bundle = read("}" + text("a") + "}q\1" + text("lr") + "K\7ss" + text("b") + "h\1s" +
                             text("s") + "c__builtin__\nset\n]K\1a\x85Rs");
  CHECK(bundle.metadata ==
        std::vector<MetadataEntry>{{"a.lr", "7", true}, {"b.lr", "7", true}, {"s", "[1]", true}});
}

TEST_CASE("depth and unfolding meet the limits") {
  CHECK(refusal("N" + std::string(256, '\x85')) == "no error");
  check_contains(refusal("N" + std::string(300, '\x85')), {"limit of 256"});
  std::string doubling;
  for (int i = 0; i < 60; ++i) doubling += "2\x86";
  CHECK(read("N" + doubling).tensors.empty());
  check_contains(refusal(view_of(0, {}, {}) + doubling), {"limit"});
  check_contains(refusal("\x8e" + i64({std::int64_t{1} << 40})), {"limit of 100 MB"});
}

TEST_CASE("a damaged pickle is refused") {
  for (const std::string& object :
       {"R"s, "Nt"s, "h\7"s, "NNa"s, "NNb"s, "(Nd"s, "\xff"s, "Nr\xff\xff\xff\x7f"s}) {
    check_contains(refusal(object), {"pickle is damaged"});
  }
  const std::string whole = checkpoint(view_of(0, {6}, {1}));
  for (size_t size = 30; size < whole.size(); ++size) {
    check_contains(error_of([&] { load(Pipe(whole.substr(0, size)).path()); }), {"truncated"});
  }
}

}  // namespace
}  // namespace tensorctl::test
