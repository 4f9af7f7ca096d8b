// Schemes whose codes are float4 or index a table, and bitsandbytes' int8.
#include <algorithm>

#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/strings.h"
#include "model/quantization/decoders.h"
#include "model/quantization/stored_layer.h"
#include "ops/values/scaling.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

Tensor constant(const std::string& name, float value) {
  return make_tensor(name, builtin_dtype("float32"), {}, std::as_bytes(std::span(&value, 1)));
}

// bitsandbytes' blocks run through the flattened tensor. They are taken as rows of many.
GroupedCodes flat_blocks(const Tensor& codes, Shape shape, int bits, int64_t block,
                         const Tensor& table, const Tensor& scales) {
  constexpr int64_t kLongestBlock = 1 << 20;
  if (block < 2 || block > kLongestBlock || block % 2 != 0)
    fail(ErrorKind::kBadInput, "its quant_state has blocks of {}; the file is damaged", block);
  const int64_t groups = ceil_div(4096, block);
  return {.codes = codes,
          .shape = std::move(shape),
          .columns = groups * block,
          .row_bytes = groups * block * bits / 8,
          .bits = bits,
          .packing = bits == 4 ? Packing::kHighNibbleFirst : Packing::kBitStream,
          .table = table,
          .group = block,
          .groups = groups,
          .scales = scales};
}

// Two codes a byte along the last axis, and a scale for each `group` of them.
Tensor float4_rows(const StoredLayer& stored, Tensor codes, const Tensor& scales, int64_t group) {
  stored.require_form(codes, std::max<size_t>(1, codes.shape.size()));
  if (codes.dtype.bits() == 4) codes = view(logical(codes), builtin_dtype("uint8"));
  Shape shape = codes.shape;
  Shape grid = shape;
  shape.back() = checked_mul(shape.back(), 2);
  grid.back() = ceil_div(shape.back(), group);
  if (scales.shape != grid) stored.fail_misfit(scales);
  return grouped_values({.codes = codes,
                         .shape = shape,
                         .columns = shape.back(),
                         .row_bytes = codes.shape.back(),
                         .table = float4_table(),
                         .group = group,
                         .groups = grid.back(),
                         .scales = scales});
}

}  // namespace

Tensor decode_bnb4(const StoredLayer& stored) {
  const std::optional<Tensor> float4 = stored.find(".quant_state.bitsandbytes__fp4");
  const JsonDocument document(
      stored.bytes_of(float4 ? *float4 : stored.need(".quant_state.bitsandbytes__nf4")),
      "its quant_state");
  const Json state = document.root();
  Tensor scales = stored.need(".absmax");
  if (const std::optional<Json> block = state.member("nested_blocksize")) {
    double offset = 0;
    if (scales.dtype.bits() != 8 || !reads_as(state.get("nested_offset").dump(), offset))
      stored.fail_misfit(scales);
    scales = grouped_values(flat_blocks(scales, scales.shape, 8, block->count("'nested_blocksize'"),
                                        stored.need(".nested_quant_map"),
                                        stored.need(".nested_absmax")));
    scales = combined_with_scalar(scales, constant("nested_offset", static_cast<float>(offset)),
                                  [](float value, float added) { return value + added; });
  }
  if (scales.dtype.kind() != DTypeKind::kFloat) stored.fail_misfit(scales);
  return grouped_values(flat_blocks(stored.codes, state.get("shape").shape("'shape'"), 4,
                                    state.get("blocksize").count("'blocksize'"),
                                    stored.need(".quant_map"), scales));
}

Tensor decode_bnb8(const StoredLayer& stored) {
  const std::optional<Tensor> format = stored.find(".weight_format");
  if (format && stored.bytes_of(*format).find_first_not_of('\0') != std::string::npos)
    stored.fail_variant("a weight_format other than 0, which is tiled for a GPU");
  const Tensor scales = stored.need(".SCB");
  stored.require_form(stored.codes, 2, 8);
  if (scales.shape != Shape{stored.codes.shape[0]}) stored.fail_misfit(scales);
  const Tensor codes = view(logical(stored.codes), builtin_dtype("int8"));
  const Tensor products = scaled(codes, {codes.shape, {1, codes.shape[1]}}, scales, nullptr);
  return scaled(products, whole_grid(codes.shape), constant("1/127", 1.0F / 127), nullptr);
}

Tensor decode_nvfp4(const StoredLayer& stored) {
  if (stored.find(".pre_quant_scale")) stored.fail_variant("with pre_quant_scale");
  const std::string_view sign = *std::ranges::find_if(
      stored.layer.scheme->signs,
      [&](std::string_view ending) { return stored.find(ending).has_value(); });
  const bool divides = sign == ".weight_global_scale";
  const Tensor whole = stored.need(sign);
  const Tensor blocks = stored.need(divides ? ".weight_scale" : sign.substr(0, sign.size() - 2));
  if (!is_float8(blocks.dtype)) stored.fail_misfit(blocks);
  // Stacked experts may each have their own.
  const auto no_blocks = [] { return std::vector<Shape>(); };
  const Tensor factors =
      divides ? combined_with_scalar(blocks, whole,
                                     [](float value, float divisor) { return value / divisor; })
              : decode_float8(blocks, whole, nullptr, no_blocks);
  return float4_rows(stored, stored.codes, factors, 16);
}

Tensor decode_mxfp4(const StoredLayer& stored, bool swaps_axes) {
  constexpr int64_t kGroup = 32;
  const Tensor exponents = stored.need(stored.layer.scheme->signs[0]);
  if (exponents.dtype.name() != "uint8" && exponents.dtype.name() != "float8_e8m0fnu")
    stored.fail_misfit(exponents);
  const Tensor scales = view(logical(exponents), builtin_dtype("float8_e8m0fnu"));
  Tensor codes = stored.codes;
  if (stored.layer.scheme->codes.ends_with("blocks")) {
    Shape shape = scales.shape;
    shape.push_back(kGroup / 2);
    if (codes.shape != shape || shape.size() < 3) stored.fail_misfit(scales);
    shape.pop_back();
    shape.back() *= kGroup / 2;
    codes = view(logical(codes), {}, shape);
  }
  Tensor values = float4_rows(stored, codes, scales, kGroup);
  if (!swaps_axes) return values;
  // The bytes are turned and not the values, which are eight times as large.
  const Shape shape = swapped(values).shape;
  return grouped_values({.codes = swapped(codes),
                         .shape = shape,
                         .columns = shape.back(),
                         .row_bytes = shape.back(),
                         .packing = Packing::kNibblesOfTwoRows,
                         .group = 1,
                         .groups = shape.back(),
                         .rows_per_scale = kGroup,
                         .scales = swapped(scales)});
}

}  // namespace tensorctl
