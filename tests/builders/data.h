// Test data, built without the product's own writers.
#pragma once

#include <cstdint>

#include <string>
#include <vector>

#include "tensorctl/tensorctl.h"

namespace tensorctl::test {

template <typename T>
std::string bytes(const std::vector<T>& values) {
  const auto* first = reinterpret_cast<const char*>(values.data());
  return {first, first + values.size() * sizeof(T)};
}

inline std::string u8(const std::vector<std::uint8_t>& values) { return bytes(values); }
inline std::string u16(const std::vector<std::uint16_t>& values) { return bytes(values); }
inline std::string u32(const std::vector<std::uint32_t>& values) { return bytes(values); }
inline std::string i64(const std::vector<std::int64_t>& values) { return bytes(values); }
inline std::string f32(const std::vector<float>& values) { return bytes(values); }
inline std::string f64(const std::vector<double>& values) { return bytes(values); }

// The bytes first, first + 1, ...
std::string counting(int first, int count);

// Seeded, and the same with every standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}
  std::uint64_t next();
  // Both ends included.
  std::int64_t between(std::int64_t low, std::int64_t high);
  std::string bytes(std::size_t count);
  std::vector<int> permutation(std::size_t size);

  template <typename T>
  T pick(const std::vector<T>& choices) {
    return choices[next() % choices.size()];
  }

 private:
  std::uint64_t state_;
};

// `shape` is Python's: "(2, 3)".
std::string npy_file(const std::string& descr, const std::string& shape, const std::string& data,
                     bool fortran = false);
std::string npy_with_header(const std::string& header, const std::string& data, int version = 1);

std::string safetensors_with_header(const std::string& header, const std::string& data);

struct Stored {
  std::string name, dtype, shape, data;  // as in the header: "F32", "[2,3]"
};
std::string safetensors_file(const std::vector<Stored>& tensors, const std::string& metadata = "");

// `entries` is what stands within the braces of the list's items, and `stored` is what lies in the
// file for `data`, if that differs.
std::string tensor_header(const std::string& entries, const std::string& version = "1");
std::string tensor_payload(const std::string& data, const std::optional<std::string>& stored = {});
std::string tensor_file(const std::string& entry, const std::string& data,
                        const std::string& version = "1");

// Stored members, without checksums.
std::string zip_file(const std::vector<std::pair<std::string, std::string>>& members);

std::string repeated(const std::string& text, std::size_t times);

// `members` are the header's, without braces.
std::string short_form(const std::string& members, const std::string& data);

std::vector<DType> dtypes_with_values();

Tensor tensor_of(const std::string& dtype, const Shape& shape, const std::string& data,
                 const std::string& name = "t");
std::string data_of(const Tensor& tensor, int threads = 0);

}  // namespace tensorctl::test
