#include "builders/edge.h"

#include <flatbuffers/flatbuffers.h>

#include <map>

namespace tensorctl::test::flat {
namespace {

using Offset = flatbuffers::Offset<void>;

Offset build(flatbuffers::FlatBufferBuilder& builder, const Table& table) {
  std::map<int, Offset> offsets;
  for (const auto& [number, field] : table.fields) {
    if (const auto* vector = std::get_if<Vector>(&field)) {
      std::uint8_t* room = nullptr;
      offsets[number] = builder.CreateUninitializedVector(vector->bytes.size() / vector->width,
                                                          vector->width, &room);
      std::ranges::copy(vector->bytes, room);
    } else if (const auto* tables = std::get_if<Tables>(&field)) {
      std::vector<Offset> items;
      items.reserve(tables->items.size());
      for (const Table& item : tables->items) items.push_back(build(builder, item));
      offsets[number] = tables->is_list ? builder.CreateVector(items).Union() : items[0];
    }
  }
  const flatbuffers::uoffset_t start = builder.StartTable();
  for (const auto& [number, field] : table.fields) {
    const auto slot = static_cast<flatbuffers::voffset_t>(4 + 2 * number);
    if (const auto* byte = std::get_if<std::uint8_t>(&field)) builder.AddElement(slot, *byte);
    if (const auto* word = std::get_if<std::int32_t>(&field)) builder.AddElement(slot, *word);
    if (const auto* wide = std::get_if<std::int64_t>(&field)) builder.AddElement(slot, *wide);
    if (offsets.contains(number)) builder.AddOffset(slot, offsets[number]);
  }
  return builder.EndTable(start);
}

// ExecuTorch's header goes after the identifier, and so moves the root.
std::string with_header(std::string flat, const std::string& header) {
  std::uint32_t root = 0;
  std::memcpy(&root, flat.data(), 4);
  return flat.replace(0, 4, u32({root + static_cast<std::uint32_t>(header.size())}))
      .insert(8, header);
}

Tables segment_of(const std::string& data) { return {{{{{1, std::ssize(data)}}}}}; }

}  // namespace

std::string file(const Table& root, const char* identifier) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(build(builder, root), identifier);
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

std::string tflite(std::vector<Table> tensors, const std::vector<std::string>& data,
                   const std::vector<std::int32_t>& inputs) {
  Tables buffers{{{{{0, Vector{}}}}}};
  for (size_t i = 0; i < tensors.size(); ++i) {
    tensors[i].fields.emplace_back(2, static_cast<std::int32_t>(i + 1));
    buffers.items.push_back({{{0, Vector{i < data.size() ? data[i] : ""}}}});
  }
  return file({{{3, Vector{"test"}},
                {4, buffers},
                {0, 3},
                {2, Tables{{{{{0, Tables{tensors}}, {1, ints(inputs)}}}}}}}},
              "TFL3");
}

Table tflite_tensor(const std::string& name, int type, const std::vector<std::int32_t>& shape,
                    const std::vector<std::pair<int, Field>>& more) {
  Table table{{{0, ints(shape)}, {1, static_cast<std::uint8_t>(type)}, {3, Vector{name}}}};
  table.fields.insert(table.fields.end(), more.begin(), more.end());
  return table;
}

Field quantization(const std::vector<float>& scales, const std::vector<std::int64_t>& zeros,
                   int axis) {
  return one({{{2, Vector{f32(scales), 4}}, {3, Vector{i64(zeros), 8}}, {6, axis}}});
}

std::string sparse_tflite(const std::vector<std::uint8_t>& indices) {
  constexpr std::uint8_t kOne = 1;
  constexpr std::uint8_t kBytes = 3;
  const Table dense{{{1, 2}}};
  const Table listed{{{0, kOne},
                      {2, kOne},
                      {3, one({{{0, ints({0, 1, 2})}}})},
                      {4, kBytes},
                      {5, one({{{0, Vector{u8(indices)}}}})}}};
  const Table sparsity{{{0, ints({0, 1, 2})}, {1, ints({1})}, {2, Tables{{dense, listed, dense}}}}};
  return tflite({tflite_tensor("s", 9, {2, 4}, {{6, one(sparsity)}})}, {u8({1, 2, 3, 4})});
}

std::string pte(const std::vector<std::int32_t>& shape, const std::string& order,
                const std::optional<std::string>& data) {
  const Table extra{{{1, Vector{"t"}}, {2, static_cast<std::uint8_t>(data ? 0 : 1)}}};
  const Table tensor{
      {{0, std::uint8_t{6}}, {2, ints(shape)}, {3, Vector{order}}, {5, 1}, {9, one(extra)}}};
  const Table value{{{0, std::uint8_t{5}}, {1, one(tensor)}}};
  const Table plan{{{0, Vector{"forward"}}, {2, Tables{{value}}}, {4, ints({0})}}};
  const std::string flat = file({{{1, Tables{{plan}}},
                                  {4, segment_of(data.value_or(""))},
                                  {5, one({{{1, Vector{i64({0, 0}), 8}}}})}}},
                                "ET12");
  const std::int64_t size = std::ssize(flat) + 24;
  return with_header(flat, "eh00" + u32({24}) + i64({size, size})) + data.value_or("");
}

std::string ptd(const std::vector<std::int32_t>& shape, const std::string& order,
                const std::string& data, std::uint8_t type, const Table& more) {
  const Table layout{{{0, type}, {1, ints(shape)}, {2, Vector{order}}}};
  Table root{{{1, segment_of(data)}, {2, Tables{{{{{0, Vector{"t"}}, {2, one(layout)}}}}}}}};
  root.fields.insert(root.fields.end(), more.fields.begin(), more.fields.end());
  const std::string flat = file(root, "FT01");
  const std::int64_t size = std::ssize(flat);
  return with_header(flat, "FH01" + u32({40}) + i64({48, size - 8, size + 40, std::ssize(data)})) +
         data;
}

}  // namespace tensorctl::test::flat
