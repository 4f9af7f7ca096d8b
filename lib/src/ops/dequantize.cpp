// Tensors whose values are (stored - zero point) * scale, with one scale for each block of a grid.
// A scale for the whole tensor, for a row or for a channel is just a coarser grid.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/shape.h"
#include "core/strings.h"
#include "core/tensor.h"
#include "io/spool.h"
#include "io/stage.h"
#include "kernels/ggml.h"
#include "ops/elements.h"
#include "tensorctl/select.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

// The first two are float8's, and the rest are torch's.
constexpr std::array<std::string_view, 5> kSuffixes = {"_scale", "_scale_inv", ".q_scale",
                                                       ".q_zero_point", ".q_axis"};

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

struct Grid {
  Shape shape;  // of the tensor; never a scalar
  Shape block;  // its extents that share a scale

  Shape counts() const {
    Shape counts;
    for (size_t i = 0; i < shape.size(); ++i) counts.push_back(ceil_div(shape[i], block[i]));
    return counts;
  }
};

// One scale for everything.
Grid whole_grid(const Shape& shape) {
  Grid grid{shape.empty() ? Shape{1} : shape};
  for (const int64_t extent : grid.shape) grid.block.push_back(std::max<int64_t>(1, extent));
  return grid;
}

// Scales and zero points are float64, in the row-major order of the grid. `zeros` may be empty.
void apply_scales(const Grid& grid, Bytes scales, Bytes zeros, MutableBytes values, int64_t first) {
  const Shape strides = row_major_strides(grid.counts());
  const size_t last = grid.shape.size() - 1;
  Shape index = unravel(first, grid.shape);
  for (uint8_t* at = values.data(); at < values.data() + values.size();) {
    int64_t cell = 0;
    for (size_t i = 0; i <= last; ++i) cell += index[i] / grid.block[i] * strides[i];
    const int64_t run =
        std::min({grid.block[last] - index[last] % grid.block[last], grid.shape[last] - index[last],
                  (values.data() + values.size() - at) / 4});
    const auto scale = load<double>(&scales[8 * cell]);
    const auto zero = static_cast<float>(zeros.empty() ? 0 : load<double>(&zeros[8 * cell]));
    for (int64_t i = 0; i < run; ++i, at += 4) {
      const auto value = static_cast<float>((load<float>(at) - zero) * scale);
      store(at, std::isnan(value) ? std::numeric_limits<float>::quiet_NaN() : value);
    }
    index[last] += run;
    for (size_t i = last; i > 0 && index[i] == grid.shape[i]; --i) {
      index[i] = 0;
      ++index[i - 1];
    }
  }
}

PayloadPtr as_float64(const Tensor& tensor) {
  return cast(logical(tensor), builtin_dtype("float64")).payload;
}

Tensor scaled(const Tensor& stored, const Grid& grid, const Tensor& scale, const Tensor* zero) {
  Tensor result = cast(logical(stored), builtin_dtype("float32"));
  if (result.payload->size() == 0) return result;
  const auto start = [grid, scale, scales = as_float64(scale),
                      zeros =
                          zero != nullptr ? as_float64(*zero) : nullptr](const Context& context) {
    const auto read = [&](const PayloadPtr& payload) {
      if (!payload) return Mapping{};
      return concerning(scale, [&] { return addressable(context, payload, Verify::kChecksum); });
    };
    return StagePass{
        [grid, s = read(scales), z = read(zeros)](Bytes, MutableBytes out, int64_t at) {
          apply_scales(grid, s.bytes, z.bytes, out, at / 4);
        }};
  };
  result.payload = staged(result.payload, {.description = "multiply by " + quote(scale.name),
                                           .size = result.payload->size(),
                                           .in_unit = 4,
                                           .out_unit = 4,
                                           .in_place = true,
                                           .start = start});
  return result;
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

Grid float8_grid(const Tensor& tensor, const Tensor& scale, const BlockSize& block_size) {
  if (const auto grid = broadcast_grid(tensor.shape, scale.shape)) return *grid;
  const std::string misfit =
      fmt::format("its shape is {} and that of {} is {}", to_string(tensor.shape),
                  quote(scale.name), to_string(scale.shape));
  const std::optional<Shape> block = block_size ? block_size() : std::nullopt;
  if (!block) {
    fail(ErrorKind::kUsage,
         "{}, so the scales are for blocks, but no config.json beside it gives their size; pass "
         "--block-size, such as 128,128",
         misfit);
  }
  Grid grid{tensor.shape, Shape(tensor.shape.size(), 1)};
  const bool usable = block->size() <= grid.block.size() &&
                      std::all_of(block->begin(), block->end(), [](int64_t n) { return n > 0; });
  if (usable) std::copy_backward(block->begin(), block->end(), grid.block.end());
  if (!usable || grid.counts() != scale.shape) {
    fail(ErrorKind::kUsage, "{}, which does not fit blocks of {}; pass the right --block-size",
         misfit, to_string(*block));
  }
  return grid;
}

Tensor from_float8(const Tensor& tensor, const Tensor& scale, const BlockSize& block_size) {
  if (scale.dtype.kind() != DTypeKind::kFloat) {
    fail(ErrorKind::kUnsupported,
         "its scale {} is {}, which is no float; if those are exponents, relabel them with "
         "'tensorctl view --dtype e8m0'",
         quote(scale.name), scale.dtype.name());
  }
  return scaled(tensor, float8_grid(tensor, scale, block_size), scale, nullptr);
}

Tensor from_torch(const Tensor& tensor, std::span<const Tensor> companions,
                  const Context& context) {
  if (companions.size() < 2) {
    fail(ErrorKind::kBadInput,
         "{} needs NAME.q_scale and NAME.q_zero_point beside it; use the checkpoint that has them",
         tensor.dtype.name());
  }
  const Tensor stored = view(logical(tensor), builtin_dtype(stored_integer(tensor.dtype)));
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

}  // namespace

std::unordered_set<std::string> scaled_names(const std::vector<Tensor>& tensors) {
  std::unordered_set<std::string> names;
  for (const Tensor& tensor : tensors) {
    for (const std::string_view suffix : std::span(kSuffixes).first(2)) {
      if (tensor.name.ends_with(suffix)) {
        names.insert(tensor.name.substr(0, tensor.name.size() - suffix.size()));
      }
    }
  }
  return names;
}

void Scales::collect(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) {
    if (std::any_of(kSuffixes.begin(), kSuffixes.end(),
                    [&](std::string_view suffix) { return tensor.name.ends_with(suffix); })) {
      by_name_.emplace(tensor.name, tensor);
    }
  }
}

std::optional<Tensor> Scales::find(const Tensor& tensor, std::string_view suffix) const {
  const auto [begin, end] = by_name_.equal_range(tensor.name + std::string(suffix));
  if (begin == end) return {};
  for (auto at = begin; at != end; ++at) {
    if (at->second.origin().file == tensor.origin().file) return at->second;
  }
  if (std::next(begin) == end) return begin->second;
  fail(ErrorKind::kUsage, "several other files have {}; name only the files of one model",
       quote(begin->first));
}

std::vector<Tensor> Scales::of(const Tensor& tensor) const {
  return concerning(tensor, [&] {
    std::vector<Tensor> found;
    if (is_float8(tensor.dtype)) {
      for (const std::string_view suffix : std::span(kSuffixes).first(2)) {
        if (auto scale = find(tensor, suffix)) found.push_back(*std::move(scale));
      }
      if (found.size() > 1) {
        fail(ErrorKind::kUnsupported,
             "it has both a _scale and a _scale_inv; first write a copy with --exclude of the one "
             "that it is not to be multiplied by");
      }
    } else if (!stored_integer(tensor.dtype).empty()) {
      for (const std::string_view suffix : std::span(kSuffixes).subspan(2)) {
        auto companion = find(tensor, suffix);
        if (!companion) break;
        found.push_back(*std::move(companion));
      }
    }
    return found;
  });
}

Tensor dequantize(const Tensor& tensor, std::span<const Tensor> companions,
                  const BlockSize& block_size, const Context& context) {
  return concerning(tensor, [&] {
    if (tensor.dtype.block() > 1) {
      if (decoder_for(tensor.dtype) != nullptr) return with_values(tensor);
      require_values(tensor.dtype, "--dequantize");
    }
    if (!stored_integer(tensor.dtype).empty()) return from_torch(tensor, companions, context);
    if (!is_float8(tensor.dtype) || companions.empty()) return tensor;
    return from_float8(tensor, companions[0], block_size);
  });
}

}  // namespace tensorctl
