#include <numeric>
#include <random>

#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

std::string bytes_in(const Array& array) {
  return {reinterpret_cast<const char*>(array.data),
          static_cast<size_t>(element_count(array.shape) * element_bytes(array.dtype))};
}

TEST_CASE("an array is read with any strides") {
  std::mt19937 random(7);
  std::vector<std::uint16_t> memory(2001);
  std::iota(memory.begin(), memory.end(), 0);
  for (int trial = 0; trial < 300; ++trial) {
    Array array{.dtype = parse_dtype("u16"), .data = reinterpret_cast<std::byte*>(&memory[1000])};
    std::vector<std::uint16_t> expected = {1000};
    for (auto rank = random() % 5; rank > 0; --rank) {
      array.shape.push_back(static_cast<std::int64_t>(random() % 5));
      array.strides.push_back(static_cast<std::int64_t>(random() % 41) - 20);
      std::vector<std::uint16_t> longer;
      for (const std::uint16_t first : expected) {
        for (std::int64_t i = 0; i < array.shape.back(); ++i)
          longer.push_back(first + i * array.strides.back());
      }
      expected = longer;
    }
    const Array copy = to_array(from_array("a", array));
    const auto* found = reinterpret_cast<const std::uint16_t*>(copy.data);
    CHECK(copy.shape == array.shape);
    CHECK(std::vector(found, found + expected.size()) == expected);
  }
}

TEST_CASE("in an array, a narrow element has a byte to itself") {
  const Array array = to_array(tensor_of("int4", {3}, "\xf1\x07"));
  CHECK(bytes_in(array) == "\x01\x0f\x07");
  CHECK(read_bytes(from_array("a", array)) == std::vector{std::byte{0xf1}, std::byte{0x07}});
  check_contains(error_of([] { to_array(tensor_of("q8_0", {32}, std::string(34, 'q'))); }),
                 {"q8_0", "blocks"});
}

TEST_CASE("writing to an array changes neither the file, nor the tensor, nor another array") {
  const Sandbox box;
  const Tensor in_memory = tensor_of("u8", {4}, "abcd");
  save(box.path("a.tensor"), {{in_memory}});
  const std::string before = box.read("a.tensor");
  for (const Tensor& tensor : {in_memory, load(box.path("a.tensor")).tensors[0]}) {
    const Array first = to_array(tensor);
    const Array second = to_array(tensor);
    first.data[0] = std::byte{'X'};
    CHECK(bytes_in(first) == "Xbcd");
    CHECK(bytes_in(second) == "abcd");
    CHECK(bytes_in(to_array(tensor)) == "abcd");
  }
  CHECK(box.read("a.tensor") == before);
}

TEST_CASE("a cast straight from a file's pages verifies its checksum") {
  const Sandbox box;
  std::string bytes(3 << 20, '\1');
  bytes.replace(bytes.size() - 3, 3, "abc");
  save(box.path("a.tensor"), {{tensor_of("u8", {std::ssize(bytes)}, bytes)}});
  const auto widened = [&] {
    return bytes_in(to_array(cast(load(box.path("a.tensor")).tensors[0], parse_dtype("u16"))));
  };
  std::string expected(2 * bytes.size(), '\0');
  for (size_t i = 0; i < bytes.size(); ++i) expected[2 * i] = bytes[i];
  CHECK((widened() == expected));
  std::string file = box.read("a.tensor");
  box.write("a.tensor", file.replace(file.rfind("abc"), 3, "abd"));
  check_contains(error_of(widened), {"checksum"});
}

TEST_CASE("an array is aligned though its file is not") {
  const Sandbox box;
  const ReadOptions options{.dtype = parse_dtype("f64"), .offset = 3};
  const Array array = to_array(load(box.write("a.raw", "...01234567"), options).tensors[0]);
  CHECK(reinterpret_cast<std::uintptr_t>(array.data) % 8 == 0);
  CHECK(bytes_in(array) == "01234567");
}

}  // namespace
}  // namespace tensorctl::test
