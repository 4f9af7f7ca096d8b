#include "model/quantization/decoders.h"

#include <algorithm>
#include <array>

#include "core/bytes.h"
#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/strings.h"
#include "ops/values/scaling.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

// The integer type that one of torch's quantized types stores; empty for any other dtype.
std::string_view stored_integer(const DType& dtype) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kTypes = {
      {{"qint8", "int8"},
       {"quint8", "uint8"},
       {"qint32", "int32"},
       {"quint4x2", "uint4"},
       {"quint2x4", "uint2"}}};
  for (const auto& [name, integer] : kTypes) {
    if (dtype.name() == name) return integer;
  }
  return {};
}

// Where the scale's axes are the tensor's leading ones, each whole or 1.
std::optional<Grid> broadcast_grid(const Shape& shape, const Shape& scale) {
  Grid grid = whole_grid(shape);
  if (element_count(scale) == 1) return grid;
  if (scale.size() > shape.size()) return {};
  for (size_t i = 0; i < scale.size(); ++i) {
    if (scale[i] != 1 && scale[i] != shape[i]) return {};
    if (scale[i] != 1) grid.block[i] = 1;
  }
  return grid;
}

// A scale for each row of a square has the shape of one for each column. Every scheme that names
// its codes "weight" means rows.
bool has_two_readings(const Tensor& codes, const Shape& scale) {
  const size_t rank = codes.shape.size();
  return rank >= 2 && scale.size() == rank - 1 && scale.back() > 1 &&
         codes.shape[rank - 1] == codes.shape[rank - 2] && !codes.name.ends_with("weight");
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

std::optional<Grid> block_grid(const Shape& shape, const Shape& scale, const Shape& block) {
  Grid grid{shape, Shape(shape.size(), 1)};
  if (block.size() > shape.size() ||
      std::any_of(block.begin(), block.end(), [](int64_t n) { return n < 1; })) {
    return {};
  }
  std::copy_backward(block.begin(), block.end(), grid.block.end());
  for (size_t i = 0; i < shape.size(); ++i) {
    grid.block[i] = std::min(grid.block[i], std::max<int64_t>(1, shape[i]));
  }
  const bool fits = scale.size() == shape.size()
                        ? grid.counts() == scale
                        : without_ones(grid.counts()) == without_ones(scale);
  return fits ? std::optional(grid) : std::nullopt;
}

// The blocks that a scale's own form implies: MXFP8's exponents, and ModelOpt's [rows,1,columns,1].
std::optional<Grid> implied_grid(const Tensor& codes, const Tensor& scale) {
  const Shape& form = scale.shape;
  if (codes.shape.size() == 2 && form.size() == 4 && form[1] == 1 && form[3] == 1) {
    return block_grid(codes.shape, {form[0], form[2]}, {128, 128});
  }
  if (!scale.dtype.name().starts_with("float8_e8m0")) return {};
  return block_grid(codes.shape, form, {32});
}

Grid float8_grid(const Tensor& codes, const Tensor& scale, const BlockChoices& choices) {
  const std::optional<Grid> broadcast = broadcast_grid(codes.shape, scale.shape);
  if (broadcast && !has_two_readings(codes, scale.shape)) return *broadcast;
  const std::string shapes =
      fmt::format("its shape is {} and that of {} is {}", to_string(codes.shape), quote(scale.name),
                  to_string(scale.shape));
  const std::vector<Shape> blocks = choices();
  std::optional<Grid> found;
  for (const Shape& block : blocks) {
    const std::optional<Grid> grid = block_grid(codes.shape, scale.shape, block);
    if (grid && found && grid->block != found->block) {
      fail(ErrorKind::kUsage,
           "{}, which fits two of the config's blocks, {} and {}; choose with "
           "`DequantizeOptions::block_size`",
           shapes, to_string(found->block), to_string(grid->block));
    }
    if (grid) found = grid;
  }
  if (!found) found = implied_grid(codes, scale);
  if (found) return *found;
  if (broadcast) {
    fail(ErrorKind::kUsage,
         "{}, so a scale may be a row's or a column's; pass `DequantizeOptions::block_size=1,{}` "
         "for rows or {},1 for columns",
         shapes, codes.shape.back(), codes.shape.back());
  }
  if (blocks.empty()) {
    fail(ErrorKind::kUsage,
         "{}, so the scales are for blocks, but no config.json beside it gives their size; pass "
         "`DequantizeOptions::block_size`, such as 128,128",
         shapes);
  }
  fail(ErrorKind::kUsage,
       "{}, which does not fit blocks of {}; pass the right `DequantizeOptions::block_size`",
       shapes, to_string(blocks[0]));
}

void require_zero_for_each_scale(const Tensor* zero, const Tensor& scale) {
  if (zero != nullptr && element_count(zero->shape) != element_count(scale.shape)) {
    fail(ErrorKind::kBadInput, "{} has the shape {}, but its scale has {}; the file is damaged",
         quote(zero->name), to_string(zero->shape), to_string(scale.shape));
  }
}

}  // namespace

Tensor decode_float8(const Tensor& codes, const Tensor& scale, const Tensor* zero,
                     const BlockChoices& choices) {
  const Tensor factors =
      scale.dtype.name() == "uint8" ? view(logical(scale), parse_dtype("e8m0")) : scale;
  if (factors.dtype.kind() != DTypeKind::kFloat) {
    fail(ErrorKind::kUnsupported,
         "its scale {} is {}, which is no float; if those are exponents, relabel them with "
         "`view(dtype)=e8m0`",
         quote(scale.name), scale.dtype.name());
  }
  require_zero_for_each_scale(zero, scale);
  return scaled(codes, float8_grid(codes, factors, choices), factors, zero);
}

void fail_two_scales(const Tensor& first, const Tensor& second) {
  fail(ErrorKind::kUnsupported,
       "it has two scales, {} and {}; first write a copy with `ModelSource::exclude` of the one "
       "that it is not to be multiplied by",
       quote(first.name), quote(second.name));
}

Tensor decode_onnx(const Tensor& codes, const Tensor& scale, const Tensor* zero,
                   const DeclaredScaling* declared) {
  Grid grid = whole_grid(codes.shape);
  const int64_t count = element_count(scale.shape);
  const auto rank = std::ssize(codes.shape);
  if (count != 1) {
    if (declared == nullptr && std::ranges::count(codes.shape, count) != 1) {
      fail(ErrorKind::kUnsupported,
           "it is one of ONNX's quantized constants, but only its node tells which axis {} runs "
           "along; name the .onnx file",
           quote(scale.name));
    }
    int64_t axis = declared != nullptr
                       ? declared->axis
                       : std::ranges::find(codes.shape, count) - codes.shape.begin();
    if (axis < 0) axis += rank;
    const int64_t block = declared != nullptr ? declared->block : 0;
    if (block > 0) std::ranges::fill(grid.block, 1);
    if (axis >= 0 && axis < rank)
      grid.block[axis] = std::clamp<int64_t>(block, 1, std::max<int64_t>(1, codes.shape[axis]));
    if (block > 0 ? scale.shape != grid.counts() : count != element_count(grid.counts())) {
      fail(ErrorKind::kBadInput,
           "its shape is {}, which {} {} does not fit on axis {}; the file is damaged",
           to_string(codes.shape), quote(scale.name), to_string(scale.shape), axis);
    }
  }
  require_zero_for_each_scale(zero, scale);
  return scaled(codes, grid, scale, zero);
}

bool is_torch_quantized(const DType& dtype) { return !stored_integer(dtype).empty(); }

Tensor decode_torch(const Tensor& codes, std::span<const Tensor> companions,
                    const Context& context) {
  if (companions.size() < 2) {
    fail(ErrorKind::kBadInput,
         "{} needs NAME.q_scale and NAME.q_zero_point beside it; use the checkpoint that has them",
         codes.dtype.name());
  }
  const Tensor stored = is_torch_quantized(codes.dtype)
                            ? view(logical(codes), builtin_dtype(stored_integer(codes.dtype)))
                            : codes;
  Grid grid = whole_grid(stored.shape);
  Tensor scale = companions[0];
  if (companions.size() == 2) {
    scale = cast(scale, builtin_dtype("float32"));  // as torch does, but not for channels
  } else if (element_count(companions[2].shape) == 1) {
    const auto axis =
        load<int64_t>(read_bytes(cast(companions[2], builtin_dtype("int64")), context).data());
    if (axis >= 0 && axis < std::ssize(stored.shape)) grid.block[axis] = 1;
  }
  for (const Tensor& companion : companions.first(2)) {
    if (element_count(stored.shape) == 0 ||
        element_count(companion.shape) == element_count(grid.counts()))
      continue;
    fail(ErrorKind::kBadInput, "{} has the shape {}, which does not fit {}; the file is damaged",
         quote(companion.name), to_string(companion.shape), to_string(stored.shape));
  }
  return scaled(stored, grid, scale, &companions[1]);
}

}  // namespace tensorctl
