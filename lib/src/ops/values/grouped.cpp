#include "ops/values/grouped.h"

#include <algorithm>

#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/strings.h"
#include "core/tensor.h"
#include "pipeline/stage.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

// Rows are decoded whole, and some packings take 32 at once.
constexpr int64_t kLongestUnit = 16 << 20;

Tensor as_float32(const Tensor& tensor) {
  return cast(logical(tensor), builtin_dtype("float32"), {Overflow::kAllow});
}

// Small tables are read as a pass starts, so that a model's thousands are not all in memory.
template <typename T>
std::vector<T> elements_of(const Tensor& tensor, std::string_view dtype) {
  std::vector<T> values(element_count(tensor.shape));
  read_into(cast(logical(tensor), builtin_dtype(dtype)), std::as_writable_bytes(std::span(values)),
            {.threads = 1});
  return values;
}

int rows_in_stored_row(Packing packing) {
  return packing == Packing::kAwqWords ? 8 : packing == Packing::kNibblesOfTwoRows ? 2 : 1;
}

CodeReading reading_of(const GroupedCodes& layer) {
  CodeReading reading{layer.bits, layer.packing, layer.offset, layer.table.has_value()};
  const std::vector<float> table =
      layer.table ? elements_of<float>(*layer.table, "float32") : std::vector<float>();
  const auto value = [&](size_t code) {
    return table.empty() ? static_cast<float>(code) - layer.offset : table[code];
  };
  for (size_t byte = 0; byte < 256; ++byte) {
    reading.table[byte] = layer.bits == 8 ? std::array{value(byte), 0.0F}
                                          : std::array{value(byte & 15), value(byte >> 4)};
    if (layer.packing == Packing::kHighNibbleFirst)
      std::swap(reading.table[byte][0], reading.table[byte][1]);
  }
  return reading;
}

// Empty where the groups simply follow each other.
std::vector<int32_t> groups_of_columns(const GroupedCodes& layer) {
  if (!layer.group_of_column) return {};
  std::vector<int32_t> groups = elements_of<int32_t>(*layer.group_of_column, "int32");
  if (layer.group > 0 && std::ranges::all_of(groups, [](int32_t group) { return group == -1; }))
    return {};
  bool in_order = layer.group > 0;
  for (int64_t column = 0; column < layer.columns; ++column) {
    if (groups[column] < 0 || groups[column] >= layer.groups) {
      fail(ErrorKind::kBadInput,
           "{} puts column {} in group {}, but there are {}; the file is damaged",
           quote(layer.group_of_column->name), column, groups[column], layer.groups);
    }
    in_order = in_order && groups[column] == column / layer.group;
  }
  return in_order ? std::vector<int32_t>() : groups;
}

struct GroupedPass {
  CodeReading reading;
  std::vector<int32_t> group_of_column;
  int64_t columns, row_bytes, group, groups, rows_per_scale;
  std::array<size_t, 3> inputs;  // where the scales, zeros and biases are; 0 if there are none

  void operator()(std::span<const Bytes> in, MutableBytes out, int64_t) const {
    const int fields = rows_in_stored_row(reading.packing);
    for (int64_t row = 0; !out.empty(); ++row) {
      const int64_t count = std::min(columns, std::ssize(out) / 4);
      unpack_codes(reading, in[0].subspan(row / fields * row_bytes), static_cast<int>(row % fields),
                   out.data(), count);
      const auto factors = [&](size_t input) {
        return input == 0 ? nullptr : &in[input][row / rows_per_scale * groups * 4];
      };
      if (inputs[0] != 0) {
        scale_groups(out.data(), count, group,
                     group_of_column.empty() ? nullptr : group_of_column.data(),
                     {factors(inputs[0]), factors(inputs[1]), factors(inputs[2]), groups});
      }
      out = out.subspan(count * 4);
    }
  }
};

void require_count(const Tensor& part, int64_t found, int64_t wanted, const Shape& shape) {
  if (found == wanted) return;
  fail(ErrorKind::kBadInput,
       "{} is {} {}, which does not fit weights of {}; the file is damaged, or its config is "
       "another model's",
       quote(part.name), part.dtype.name(), to_string(part.shape), to_string(shape));
}

}  // namespace

Tensor grouped_values(const GroupedCodes& layer) {
  Tensor result = layer.codes;
  result.dtype = builtin_dtype("float32");
  result.shape = layer.shape;
  result.layout = Layout::row_major(layer.shape.size());
  const int64_t size = checked_nbytes(result);
  result.payload = memory_payload("");
  if (size == 0) return result;
  const int fields = rows_in_stored_row(layer.packing);
  const int64_t unit_rows = std::max<int64_t>(fields, layer.rows_per_scale);
  const int64_t out_unit = checked_mul(checked_mul(layer.columns, 4), unit_rows);
  if (out_unit > kLongestUnit)
    fail(ErrorKind::kLimit,
         "its rows of {} values are past the limit of 16 MiB for those that are decoded together",
         layer.columns);
  const int64_t rows = size / 4 / layer.columns;
  const int64_t rest = size / 4 % layer.columns;
  const int64_t least_bytes = ceil_div(layer.columns * layer.bits * fields, 8);
  require_count(
      layer.codes, layer.row_bytes < least_bytes ? -1 : layer.codes.nbytes(),
      checked_mul(ceil_div(rows, fields), layer.row_bytes) + ceil_div(rest * layer.bits, 8),
      layer.shape);
  if (layer.table)
    require_count(*layer.table, element_count(layer.table->shape), 1 << layer.bits, layer.shape);
  if (layer.group_of_column)
    require_count(*layer.group_of_column, element_count(layer.group_of_column->shape),
                  layer.columns, layer.shape);
  if (layer.scales && (layer.group > 0 || !layer.group_of_column))
    require_count(*layer.scales, layer.groups,
                  layer.group > 0 ? ceil_div(layer.columns, layer.group) : -1, layer.shape);

  std::vector<StageInput> inputs = {
      {payload_of(logical(layer.codes)), unit_rows / fields * layer.row_bytes}};
  const auto add = [&](const std::optional<Tensor>& factors) -> size_t {
    if (!factors) return 0;
    require_count(*factors, element_count(factors->shape),
                  checked_mul(rows / layer.rows_per_scale, layer.groups) +
                      (rest > 0 ? ceil_div(rest, layer.group) : 0),
                  layer.shape);
    inputs.push_back({payload_of(as_float32(*factors)),
                      unit_rows / layer.rows_per_scale * layer.groups * 4, factors, true});
    return inputs.size() - 1;
  };
  const std::array places = {add(layer.scales), add(layer.zeros), add(layer.biases)};
  const auto start = [layer, places] {
    return StagePass{GroupedPass{reading_of(layer), groups_of_columns(layer), layer.columns,
                                 layer.row_bytes, layer.group, layer.groups, layer.rows_per_scale,
                                 places}};
  };
  result.payload =
      staged(std::move(inputs),
             {.description = fmt::format(
                  "unpack {}-bit codes{}", layer.bits,
                  layer.scales ? ", and scale them by " + quote(layer.scales->name) : ""),
              .size = size,
              .out_unit = out_unit,
              .start = start});
  return result;
}

Tensor float4_table() {
  constexpr std::array<float, 16> kValues = {0,     0.5,  1,  1.5,  2,  3,  4,  6,
                                             -0.0F, -0.5, -1, -1.5, -2, -3, -4, -6};
  return make_tensor("float4", builtin_dtype("float32"), {16}, std::as_bytes(std::span(kValues)));
}

Tensor combined_with_scalar(const Tensor& tensor, const Tensor& operand,
                            float (*change)(float, float)) {
  require_count(operand, element_count(operand.shape), 1, tensor.shape);
  Tensor result = as_float32(tensor);
  const auto start = [operand, change] {
    return StagePass{[number = elements_of<float>(operand, "float32")[0], change](
                         std::span<const Bytes>, MutableBytes out, int64_t) {
      for (size_t at = 0; at < out.size(); at += 4)
        store(&out[at], change(load<float>(&out[at]), number));
    }};
  };
  result.payload =
      staged({{payload_of(result), 4}}, {.description = "combine with " + quote(operand.name),
                                         .size = result.nbytes(),
                                         .out_unit = 4,
                                         .in_place = true,
                                         .start = start});
  return result;
}

}  // namespace tensorctl
