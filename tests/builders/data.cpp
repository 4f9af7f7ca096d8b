#include "builders/data.h"

#include <fmt/core.h>
#include <zlib.h>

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

std::string tensor_header(const std::string& entries, const std::string& version) {
  std::string line = R"({"format":"tensor","version":)" + version +
                     R"(,"metadata":{},"tensors":[{)" + entries + "}]}";
  line.append(63 - line.size() % 64, ' ');
  return line + "\n";
}

std::string tensor_payload(const std::string& data, const std::optional<std::string>& stored) {
  const auto crc =
      crc32(0, reinterpret_cast<const Bytef*>(data.data()), static_cast<uInt>(data.size()));
  std::string payload = stored.value_or(data) + u32({static_cast<std::uint32_t>(crc)});
  payload.resize((payload.size() + 63) / 64 * 64);
  return payload;
}

std::string tensor_file(const std::string& entry, const std::string& data,
                        const std::string& version) {
  return tensor_header(entry, version) + tensor_payload(data);
}

std::string zip_file(const std::vector<std::pair<std::string, std::string>>& members) {
  const auto size = [](const std::string& text) { return static_cast<std::uint32_t>(text.size()); };
  std::string file;
  std::string directory;
  for (const auto& [name, data] : members) {
    const std::string common = u16({20, 0, 0, 0, 0}) + u32({0, size(data), size(data)}) +
                               u16({static_cast<std::uint16_t>(name.size()), 0});
    directory += fmt::format("PK\1\2{}{}{}{}{}", u16({20}), common, u16({0, 0, 0}),
                             u32({0, size(file)}), name);
    file += fmt::format("PK\3\4{}{}{}", common, name, data);
  }
  const auto count = static_cast<std::uint16_t>(members.size());
  return file + directory + "PK\5\6" + u16({0, 0, count, count}) +
         u32({size(directory), size(file)}) + u16({0});
}

std::string repeated(const std::string& text, std::size_t times) {
  std::string all;
  all.reserve(text.size() * times);
  for (std::size_t i = 0; i < times; ++i) all += text;
  return all;
}

std::string short_form(const std::string& members, const std::string& data) {
  return "{" + members + "}\n" + data;
}

std::vector<DType> dtypes_with_values() {
  std::vector<DType> dtypes;
  for (const DTypeSummary& summary : list_dtypes()) {
    if (summary.dtype.has_values()) dtypes.push_back(summary.dtype);
  }
  return dtypes;
}

Tensor tensor_of(const std::string& dtype, const Shape& shape, const std::string& data,
                 const std::string& name) {
  return make_tensor(name, parse_dtype(dtype), shape, std::as_bytes(std::span(data)));
}

std::string data_of(const Tensor& tensor, int threads) {
  return bytes(read_bytes(tensor, {.threads = threads}));
}

}  // namespace tensorctl::test
