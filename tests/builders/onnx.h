// ONNX messages, field by field.
#pragma once

#include "builders/data.h"

namespace tensorctl::test::onnx {

inline std::string varint(std::int64_t signed_value) {
  std::string out;
  auto value = static_cast<std::uint64_t>(signed_value);
  for (; value > 0x7f; value >>= 7) out += static_cast<char>(value | 0x80);
  return out + static_cast<char>(value);
}

inline std::string integer(int number, std::int64_t value) {
  return varint(number << 3) + varint(value);
}
inline std::string single(int number, float value) {
  return varint(number << 3 | 5) + f32({value});
}

inline std::string field(int number, const std::string& content) {
  return varint(number << 3 | 2) + varint(std::ssize(content)) + content;
}

// A TensorProto of rank 1 without its data.
inline std::string vector_of(int data_type, std::int64_t length, const std::string& name = "w") {
  return integer(1, length) + integer(2, data_type) + field(8, name);
}

inline std::string model_of(const std::string& graph) { return integer(1, 8) + field(7, graph); }

inline std::string constant(const std::string& output, const std::string& attribute) {
  return field(1, field(2, output) + field(4, "Constant") + field(5, attribute));
}

inline std::string within_subgraphs(std::string graph, int depth) {
  for (int i = 0; i < depth; ++i) graph = field(1, field(5, field(6, graph)));
  return graph;
}

inline std::string small_model() {
  return model_of(field(5, vector_of(1, 1, "a") + field(9, f32({1}))) +
                  field(5, vector_of(3, 2, "b") + field(5, varint(-1) + varint(2))) +
                  within_subgraphs(constant("c", field(1, "value_floats") + single(7, 3)), 1));
}

}  // namespace tensorctl::test::onnx
