#include "ops/values/scaling.h"

#include <algorithm>
#include <numeric>

#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/shape.h"
#include "core/strings.h"
#include "kernels/scales.h"
#include "ops/gather/repack.h"
#include "pipeline/stage.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

// Elements that share one entry of the scales' payload. So few that no block has to grow for them.
constexpr int64_t kLongestRun = 8192;

// The same grid, with the last axes merged for as long as blocks span them.
Grid merged(Grid grid) {
  for (size_t i = 0; i < grid.shape.size(); ++i)
    grid.block[i] = std::min(grid.block[i], grid.shape[i]);
  while (grid.shape.size() > 1 && grid.block.back() == grid.shape.back()) {
    const int64_t extent = grid.shape.back();
    for (Shape* extents : {&grid.shape, &grid.block}) {
      extents->pop_back();
      extents->back() *= extent;
    }
  }
  if (grid.block == grid.shape) grid.block[0] = round_up(grid.block[0], kLongestRun);
  return grid;
}

// A length that cuts the tensor into runs that each lie within a block. Only the last may be short.
int64_t run_length(const Grid& grid) {
  const int64_t most =
      grid.shape.size() == 1 ? grid.block[0] : std::gcd(grid.block.back(), grid.shape.back());
  int64_t run = std::min(most, kLongestRun);
  while (most % run != 0) --run;
  return run;
}

// A float64 for each run: the element of `table` for the block that the run lies in.
StageInput for_each_run(const Tensor& table, const Grid& grid, int64_t run) {
  Shape shape = grid.shape;
  Shape repeats = grid.block;
  shape.back() = ceil_div(shape.back(), run);
  repeats.back() /= run;
  Addressing addressing = strided_addressing(0, row_major_strides(grid.counts()));
  for (size_t i = 0; i < shape.size(); ++i) {
    if (repeats[i] > 1) addressing.axes[i].blocks = {{.size = repeats[i], .stride = 0}};
  }
  const Tensor repeated = gathered(logical(table), shape, Layout::row_major(shape.size()),
                                   addressing, Verify::kChecksum);
  return {cast(repeated, builtin_dtype("float64")).payload, 8, table, true};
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
  const Grid simple = merged(grid);
  const int64_t run = run_length(simple);
  std::vector<StageInput> inputs = {{result.payload, 4 * run}, for_each_run(scale, simple, run)};
  if (zero != nullptr) inputs.push_back(for_each_run(*zero, simple, run));
  const auto multiply = [run](std::span<const Bytes> in, MutableBytes out, int64_t) {
    apply_scales(out, run, in[1], in.size() > 2 ? in[2] : Bytes());
  };
  result.payload = staged(std::move(inputs), {.description = "multiply by " + quote(scale.name),
                                              .size = result.payload->size(),
                                              .out_unit = 4 * run,
                                              .in_place = true,
                                              .start = stateless(multiply)});
  return result;
}

}  // namespace tensorctl
