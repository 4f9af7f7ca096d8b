// TFLite and ExecuTorch files, built field by field.
#pragma once

#include <variant>

#include "builders/data.h"

namespace tensorctl::test::flat {

struct Table;
struct Vector {
  std::string bytes;
  size_t width = 1;
};
// A table within a table is a list of one, with `is_list` false.
struct Tables {
  std::vector<Table> items;
  bool is_list = true;
};
using Field = std::variant<std::uint8_t, std::int32_t, std::int64_t, Vector, Tables>;
struct Table {
  std::vector<std::pair<int, Field>> fields;
};

inline Tables one(Table table) { return {{std::move(table)}, false}; }
inline Vector ints(const std::vector<std::int32_t>& values) { return {bytes(values), 4}; }

// The first field that is a vector ends the file.
std::string file(const Table& root, const char* identifier);

// Tensor i has buffer i + 1, which is empty unless `data` has an entry for it.
std::string tflite(std::vector<Table> tensors, const std::vector<std::string>& data,
                   const std::vector<std::int32_t>& inputs = {});
Table tflite_tensor(const std::string& name, int type, const std::vector<std::int32_t>& shape,
                    const std::vector<std::pair<int, Field>>& more = {});
// Field 4 of a tensor.
Field quantization(const std::vector<float>& scales, const std::vector<std::int64_t>& zeros,
                   int axis = 0);
// An int8 [2,4] in blocks of [1,2], with the blocks [0,1] and [1,0] stored.
std::string sparse_tflite(const std::vector<std::uint8_t>& indices = {1, 0});

// One float32 tensor named "t". A program's data is in its own segment, or else external.
std::string pte(const std::vector<std::int32_t>& shape, const std::string& order,
                const std::optional<std::string>& data);
// `type` is ExecuTorch's number, and `more` are further fields of the root.
std::string ptd(const std::vector<std::int32_t>& shape, const std::string& order,
                const std::string& data, std::uint8_t type = 6, const Table& more = {});

}  // namespace tensorctl::test::flat
