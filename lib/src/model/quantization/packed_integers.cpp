// Schemes whose codes are small integers in 32-bit words. Their widths and group sizes come from
// the shapes where those tell, and from the config where they do not.
#include <algorithm>
#include <set>

#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/strings.h"
#include "core/tensor.h"
#include "model/quantization/stored_layer.h"
#include "pipeline/stage.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

int64_t words_for(int64_t count, int64_t bits) { return ceil_div(checked_mul(count, bits), 32); }

// Older versions of compressed-tensors let no code straddle two words.
int64_t padded_words_for(int64_t count, int64_t bits) { return ceil_div(count, 32 / bits); }

Shape with_last(Shape shape, int64_t last) {
  shape.back() = last;
  return shape;
}

// The scales must have the leading axes of the values.
void require_rows(const StoredLayer& stored, const Tensor& scales, const Shape& shape) {
  stored.require_form(scales, shape.size());
  if (with_last(scales.shape, 0) != with_last(shape, 0) || scales.dtype.kind() != DTypeKind::kFloat)
    stored.fail_misfit(scales);
}

// A configured size that gives that many groups, of which the last may be short; or else an exact
// division, if none is configured. 0 if nothing fits.
int64_t group_size(int64_t columns, int64_t groups, const std::set<int64_t>& configured) {
  if (groups == 1) return columns;
  std::vector<int64_t> fitting;
  std::ranges::copy_if(configured, std::back_inserter(fitting),
                       [&](int64_t size) { return size > 0 && ceil_div(columns, size) == groups; });
  if (fitting.size() == 1) return fitting[0];
  return columns % groups == 0 ? columns / groups : 0;
}

// Zero points [rows, groups], from a bit stream along each row of `packed`, which is [groups,
// words].
Tensor zero_points(const Tensor& packed, int64_t rows, int bits, float offset) {
  return swapped(grouped_values({.codes = packed,
                                 .shape = {packed.shape[0], rows},
                                 .columns = rows,
                                 .row_bytes = 4 * packed.shape[1],
                                 .bits = bits,
                                 .offset = offset}));
}

// Version 1 stores each zero point less 1. As in gptqmodel, that is undone on whole words, so that
// a zero point of 0, which borrowed from its neighbour, comes out right.
Tensor with_ones_added(Tensor packed, int bits, const Context& context) {
  const uint32_t ones = 0xffffffffU / ((1U << bits) - 1);
  const auto add = [ones, bits, context, name = packed.name](MutableBytes words, int64_t) {
    bool has_carried = false;
    for (size_t at = 0; at < words.size(); at += 4) {
      const auto word = load<uint32_t>(&words[at]);
      has_carried =
          has_carried || ((~word - ones) & word & ones << (bits - 1)) != 0;  // a field is all ones
      store(&words[at], word + ones);
    }
    if (has_carried)
      note(context,
           "{} has a zero point of 0, on which GPTQ's readers disagree; it is read as gptqmodel "
           "does",
           quote(name));
  };
  packed = logical(packed);
  packed.payload = in_place_stage(payload_of(packed), "add 1 to each zero point", 4, add);
  return packed;
}

int gptq_bits(const StoredLayer& stored, const Tensor& zeros, int64_t rows,
              const std::optional<Tensor>& order) {
  std::vector<int> fitting;
  for (const int bits : {2, 3, 4, 8}) {
    const bool fits_columns = !order || checked_mul(element_count(order->shape), bits) ==
                                            checked_mul(stored.codes.shape[0], 32);
    if (fits_columns && words_for(rows, bits) == zeros.shape[1]) fitting.push_back(bits);
  }
  if (fitting.size() > 1)
    std::erase_if(fitting,
                  [&](int bits) { return bits != integer_in(stored.config().settings, "bits"); });
  if (fitting.size() != 1) stored.fail_misfit(zeros);
  return fitting[0];
}

struct PackedSettings {
  std::set<int64_t> bits;
  std::set<int64_t> group_sizes;
  int64_t padded_bits = 0;       // a configured width whose older packing fits, and differs
  bool needs_zero_point = true;  // in every group of layers that fits
  bool needs_order = true;
};

PackedSettings packed_settings(const StoredLayer& stored, int64_t columns) {
  PackedSettings found;
  const std::optional<Json>& settings = stored.config().settings;
  if (const std::optional<Json> groups =
          settings ? settings->member("config_groups") : std::nullopt) {
    groups->for_each_member("'config_groups'", [&](std::string_view, Json group) {
      const std::optional<Json> weights = group.member("weights");
      const int64_t bits = integer_in(weights, "num_bits");
      if (bits < 1 || bits > 8 || weights->member_text("type") == "float") return;
      if (32 % bits != 0 && columns > 32 / bits &&
          padded_words_for(columns, bits) == stored.codes.shape.back())
        found.padded_bits = bits;
      if (words_for(columns, bits) != stored.codes.shape.back()) return;
      found.bits.insert(bits);
      found.group_sizes.insert(integer_in(weights, "group_size"));
      const std::optional<Json> symmetric = weights->member("symmetric");
      found.needs_zero_point = found.needs_zero_point && symmetric && symmetric->dump() == "false";
      found.needs_order = found.needs_order && (weights->member_text("actorder") == "group" ||
                                                weights->member_text("actorder") == "dynamic");
    });
    if (groups->size() > 0) return found;
  }
  found.needs_zero_point = found.needs_order = false;
  for (int64_t bits = 1; bits <= 8; ++bits) {
    if (words_for(columns, bits) == stored.codes.shape.back()) found.bits.insert(bits);
  }
  return found;
}

}  // namespace

Tensor decode_packed(const StoredLayer& stored) {
  const Tensor scales = stored.need(".weight_scale");
  const Tensor extents = stored.need(".weight_shape");
  stored.require_form(stored.codes, std::max<size_t>(2, stored.codes.shape.size()), 32);
  if (extents.shape != Shape{std::ssize(stored.codes.shape)}) stored.fail_misfit(extents);
  Shape shape(stored.codes.shape.size());
  std::memcpy(shape.data(), stored.bytes_of(cast(extents, builtin_dtype("int64"))).data(),
              8 * shape.size());
  if (shape.back() < 1 || with_last(shape, 0) != with_last(stored.codes.shape, 0))
    stored.fail_misfit(extents);
  const PackedSettings settings = packed_settings(stored, shape.back());
  if (settings.bits.empty() && settings.padded_bits != 0)
    stored.fail_variant(fmt::format("{} bits, in the older, padded packing", settings.padded_bits));
  if (settings.bits.size() != 1) stored.fail_misfit(extents);
  if (settings.padded_bits != 0) {
    note(stored.context,
         "{} is read as densely packed; its shape also fits {} bits as compressed-tensors 0.12 "
         "pads them, and then the values are wrong",
         quote(stored.codes.name), settings.padded_bits);
  }
  const int bits = static_cast<int>(*settings.bits.begin());
  require_rows(stored, scales, shape);
  GroupedCodes layer{.codes = stored.codes,
                     .shape = shape,
                     .columns = shape.back(),
                     .row_bytes = 4 * stored.codes.shape.back(),
                     .bits = bits,
                     .offset = static_cast<float>(1 << (bits - 1)),
                     .group = group_size(shape.back(), scales.shape.back(), settings.group_sizes),
                     .groups = scales.shape.back(),
                     .scales = scales,
                     .zeros = settings.needs_zero_point ? stored.need(".weight_zero_point")
                                                        : stored.find(".weight_zero_point"),
                     .group_of_column = settings.needs_order ? stored.need(".weight_g_idx")
                                                             : stored.find(".weight_g_idx")};
  // Older files have them unpacked and signed, as the codes are once their offset is gone.
  if (layer.zeros && layer.zeros->dtype.name() != "int8") {
    stored.require_form(*layer.zeros, 2, 32);
    if (layer.zeros->shape != Shape{words_for(shape[0], bits), layer.groups})
      stored.fail_misfit(*layer.zeros);
    layer.zeros = zero_points(swapped(*layer.zeros), shape[0], bits, layer.offset);
  }
  return grouped_values(layer);
}

Tensor decode_gptq(const StoredLayer& stored) {
  const QuantizationConfig& config = stored.config();
  if (!config.method.empty() && config.method != "gptq")
    stored.fail_variant("the config says " + config.details);
  if (!config.gptq_format.empty() && config.gptq_format != "gptq" &&
      config.gptq_format != "gptq_v2")
    stored.fail_variant("the format " + config.gptq_format);
  const Tensor scales = stored.need(".scales");
  const Tensor zeros = stored.need(".qzeros");
  std::optional<Tensor> order = stored.find(".g_idx");
  const std::optional<Json> reorders =
      config.settings ? config.settings->member("desc_act") : std::nullopt;
  stored.require_form(stored.codes, 2, 32);
  stored.require_form(zeros, 2, 32);
  stored.require_form(scales, 2);
  const int64_t rows = stored.codes.shape[1];
  const int64_t groups = scales.shape[0];
  if (scales.shape[1] != rows) stored.fail_misfit(scales);
  if (zeros.shape[0] != groups) stored.fail_misfit(zeros);
  if (reorders && reorders->dump() == "true" && groups > 1) order = stored.need(".g_idx");
  const int bits = gptq_bits(stored, zeros, rows, order);
  const int64_t columns =
      order ? element_count(order->shape) : checked_mul(stored.codes.shape[0], 32) / bits;
  if (config.method.empty())
    note(stored.context,
         "no config says which version of GPTQ this is, so it is read as version 1; in gptq_v2, "
         "each zero point would be 1 less");
  const Tensor points =
      config.gptq_format == "gptq_v2" ? zero_points(zeros, rows, bits, 0)
      : bits == 3                     ? zero_points(zeros, rows, bits, -1)
                  : zero_points(with_ones_added(zeros, bits, stored.context), rows, bits, 0);
  return grouped_values(
      {.codes = swapped(stored.codes),
       .shape = {rows, columns},
       .columns = columns,
       .row_bytes = 4 * stored.codes.shape[0],
       .bits = bits,
       .group = group_size(columns, groups, {integer_in(config.settings, "group_size")}),
       .groups = groups,
       .scales = swapped(scales),
       .zeros = points,
       .group_of_column = order});
}

Tensor decode_awq(const StoredLayer& stored) {
  const QuantizationConfig& config = stored.config();
  const std::string version =
      config.settings ? lower_case(config.settings->member_text("version")) : "";
  if ((!config.method.empty() && config.method != "awq") || (!version.empty() && version != "gemm"))
    stored.fail_variant("the config says " + config.details);
  const Tensor scales = stored.need(".scales");
  const Tensor zeros = stored.need(".qzeros");
  stored.require_form(stored.codes, 2, 32);
  stored.require_form(zeros, 2, 32);
  stored.require_form(scales, 2);
  const int64_t columns = stored.codes.shape[0];
  const int64_t groups = scales.shape[0];
  const int64_t rows = scales.shape[1];
  if (rows != 8 * stored.codes.shape[1] || columns % groups != 0) stored.fail_misfit(scales);
  if (zeros.shape != Shape{groups, rows / 8}) stored.fail_misfit(zeros);
  const Tensor points = grouped_values({.codes = swapped(zeros),
                                        .shape = {rows, groups},
                                        .columns = groups,
                                        .row_bytes = 4 * groups,
                                        .packing = Packing::kAwqWords});
  return grouped_values({.codes = swapped(stored.codes),
                         .shape = {rows, columns},
                         .columns = columns,
                         .row_bytes = 4 * columns,
                         .packing = Packing::kAwqWords,
                         .group = columns / groups,
                         .groups = groups,
                         .scales = swapped(scales),
                         .zeros = points});
}

Tensor decode_mlx(const StoredLayer& stored) {
  const std::optional<Json>& all = stored.config().settings;
  // A subfolder leads the name, but not the config's key.
  const std::string_view name =
      std::string_view(stored.layer.stem)
          .substr(std::min(stored.layer.stem.size(),
                           std::max<size_t>(1, stored.layer.stem.rfind('/') + 1)));
  const std::optional<Json> own = all ? all->member(name) : std::nullopt;
  const auto setting = [&](std::string_view key) {
    return integer_in(own, key) > 0 ? integer_in(own, key) : integer_in(all, key);
  };
  const Tensor scales = stored.need(".scales");
  if (scales.dtype.kind() != DTypeKind::kFloat) stored.fail_variant("a mode other than affine");
  const int64_t bits = setting("bits");
  const int64_t group = setting("group_size");
  if (bits < 1 || bits > 8 || group < 1) {
    fail(ErrorKind::kUsage,
         "it is quantized with MLX, whose shapes fit several widths and group sizes; put the "
         "model's config.json, which has 'bits' and 'group_size', beside it");
  }
  stored.require_form(stored.codes, std::max<size_t>(2, stored.codes.shape.size()));
  require_rows(stored, scales, stored.codes.shape);
  const int64_t columns = checked_mul(scales.shape.back(), group);
  if (words_for(columns, bits) != stored.codes.shape.back()) stored.fail_misfit(scales);
  return grouped_values({.codes = stored.codes,
                         .shape = with_last(stored.codes.shape, columns),
                         .columns = columns,
                         .row_bytes = 4 * stored.codes.shape.back(),
                         .bits = static_cast<int>(bits),
                         .group = group,
                         .groups = scales.shape.back(),
                         .scales = scales,
                         .biases = stored.need(".biases")});
}

}  // namespace tensorctl
