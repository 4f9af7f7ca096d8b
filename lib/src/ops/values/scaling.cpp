#include "ops/values/scaling.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/shape.h"
#include "core/strings.h"
#include "pipeline/spool.h"
#include "pipeline/stage.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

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

}  // namespace

Shape Grid::counts() const {
  Shape counts;
  for (size_t i = 0; i < shape.size(); ++i) counts.push_back(ceil_div(shape[i], block[i]));
  return counts;
}

Grid whole_grid(const Shape& shape) {
  Grid grid{shape.empty() ? Shape{1} : shape};
  for (const int64_t extent : grid.shape) grid.block.push_back(std::max<int64_t>(1, extent));
  return grid;
}

Tensor scaled(const Tensor& codes, const Grid& grid, const Tensor& scale, const Tensor* zero) {
  Tensor result = cast(logical(codes), builtin_dtype("float32"));
  if (result.payload->size() == 0) return result;
  const auto start = [grid, scale, scales = as_float64(scale),
                      zeros =
                          zero != nullptr ? as_float64(*zero) : nullptr](const Context& context) {
    const auto read = [&](const PayloadPtr& payload) {
      if (!payload) return Mapping{};
      return with_error_context(scale,
                                [&] { return addressable(context, payload, Verify::kChecksum); });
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

}  // namespace tensorctl
