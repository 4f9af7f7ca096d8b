#include "support/data.h"

#include <fmt/core.h>

#include <numeric>

namespace tensorctl::test {

std::string counting(int first, int count) {
  std::string data;
  for (int i = 0; i < count; ++i) data += static_cast<char>(first + i);
  return data;
}

std::uint64_t Random::next() {
  // SplitMix64.
  std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

std::int64_t Random::between(std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(next() % (high - low + 1));
}

std::string Random::bytes(std::size_t count) {
  std::vector<std::uint64_t> words(count / 8 + 1);
  for (std::uint64_t& word : words) word = next();
  return test::bytes(words).substr(0, count);
}

std::vector<int> Random::permutation(std::size_t size) {
  std::vector<int> order(size);
  std::iota(order.begin(), order.end(), 0);
  for (std::size_t i = size; i > 1; --i) std::swap(order[i - 1], order[next() % i]);
  return order;
}

std::string npy_file(const std::string& descr, const std::string& shape, const std::string& data,
                     bool fortran) {
  return npy_with_header(fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}\n",
                                     descr, fortran ? "True" : "False", shape),
                         data);
}

std::string npy_with_header(const std::string& header, const std::string& data, int version) {
  const std::string length = u32({static_cast<std::uint32_t>(header.size())});
  return "\x93NUMPY" + u8({static_cast<std::uint8_t>(version), 0}) +
         length.substr(0, version == 1 ? 2 : 4) + header + data;
}

std::string safetensors_with_header(const std::string& header, const std::string& data) {
  return i64({std::ssize(header)}) + header + data;
}

std::string safetensors_file(const std::vector<Stored>& tensors, const std::string& metadata) {
  std::string members = metadata.empty() ? "" : R"("__metadata__":)" + metadata;
  std::string data;
  for (const Stored& tensor : tensors) {
    members += fmt::format(R"({}"{}":{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})",
                           members.empty() ? "" : ",", tensor.name, tensor.dtype, tensor.shape,
                           data.size(), data.size() + tensor.data.size());
    data += tensor.data;
  }
  return safetensors_with_header("{" + members + "}", data);
}

std::string short_form(const std::string& members, const std::string& data) {
  return "{" + members + "}\n" + data;
}

Tensor tensor_of(const std::string& dtype, const Shape& shape, const std::string& data,
                 const std::string& name) {
  return make_tensor(name, parse_dtype(dtype), shape, std::as_bytes(std::span(data)));
}

std::string data_of(const Tensor& tensor, int threads) {
  return bytes(read_bytes(tensor, {.threads = threads}));
}

std::string error_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

void check_contains(const std::string& text, const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    INFO("looking for \"", part, "\" in: ", text);
    CHECK(text.find(part) != std::string::npos);
  }
}

}  // namespace tensorctl::test
