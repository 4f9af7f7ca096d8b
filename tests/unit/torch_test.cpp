// Checkpoints built by hand, in the legacy container. The interop tests use real torch.
#include "builders/torch.h"
#include "support/sandbox.h"

namespace tensorctl::test::torch {
namespace {

using namespace std::string_literals;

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
  check_contains(error_of([&] { data_of(huge); }), {"limit of 1 GiB", "ReadOptions::expand"});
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

TEST_CASE("an unknown dtype spoils only its own entry") {
  std::string odd = view_of(0, {2}, {1});
  odd.replace(odd.find("_rebuild_tensor"), 15, "_rebuild_tensor_v3");
  odd.insert(odd.size() - 2, "NNctorch\nfloat3_e1m1\n");
  const Bundle bundle = read("]" + odd + "a" + view_of(0, {2}, {1}) + "a");
  CHECK(bundle.tensors.at(0).origin().unreadable == "it is not known how torch stores float3_e1m1");
  CHECK(data_of(bundle.tensors.at(1)) == u8({0, 1}));
}

TEST_CASE("a whole float stays a float in the metadata") {
  CHECK(read("G\x3f\xf0\0\0\0\0\0\0"s).metadata.at(0).value == "1.0");
}

TEST_CASE("a checkpoint of nothing but settings is not replaced either") {
  const Sandbox box;
  const std::string settings = checkpoint("}" + text("lr") + "K\7s");
  const std::string weights = npy_file("|u1", "(1,)", "x");
  box.write("d/a.npy", weights);
  box.write("d/scheduler.pt", settings);
  box.refuses("tensorctl convert d --dtype f32 --out-dir d -f", {"scheduler.pt", "nested"});
  box.refuses("tensorctl convert d -f -o d/scheduler.pt", {"scheduler.pt", "nested"});
  CHECK(box.read("d/scheduler.pt") == settings);
  CHECK(box.read("d/a.npy") == weights);
}

}  // namespace
}  // namespace tensorctl::test::torch
