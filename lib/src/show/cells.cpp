#include "show/cells.h"

#include <algorithm>

#include "core/checked.h"
#include "core/dtype_table.h"
#include "ops/values/elements.h"

namespace tensorctl {
namespace {

// Bounds the tallies of one block, should each element have its own.
constexpr int64_t kMostTalliesInBlock = 1 << 15;

// Adds `rows` rows to one row of cells. `top` starts at `column`, and may wrap round to the next
// row.
void add_rows(Reals top, int64_t rows, int64_t column, Cut columns, Tally* cells) {
  ColumnSums sums;
  for (int64_t done = 0; done < top.count;) {
    const int64_t start = done;
    const int64_t end = rows == 1 ? top.count : std::min(top.count, start + ColumnSums::kMost);
    if (rows > 1) summarise_columns(top.part(start, end - start), rows, columns.extent, sums);
    int64_t cell = column / columns.step;
    while (done < end) {
      const int64_t edge = std::min((cell + 1) * columns.step, columns.extent);
      const Reals run = top.part(done, std::min(end - done, edge - column));
      rows == 1 ? cells[cell].add(run)
                : cells[cell].add(sums, done - start, run, rows, columns.extent);
      done += run.count;
      column += run.count;
      ++cell;
      if (column == columns.extent) column = cell = 0;
    }
  }
}

// The values lie within one row of cells, from `column` on.
void add_band(Reals values, int64_t column, Cut columns, Tally* cells) {
  if (columns.step >= columns.extent) return cells[0].add(values);
  const int64_t rows = values.count / columns.extent;
  if (rows > 0) add_rows(values.part(0, columns.extent), rows, column, columns, cells);
  add_rows(values.part(rows * columns.extent, values.count % columns.extent), 1, column, columns,
           cells);
}

}  // namespace

int64_t Cut::cells() const { return ceil_div(extent, step); }

std::vector<Tally> tally_cells(const Tensor& tensor, Cut rows, Cut columns,
                               const Context& context) {
  const int64_t across = columns.cells();
  const int64_t width = tensor.dtype.row().width();
  // The values in a row of cells.
  const int64_t band = std::min(rows.step, rows.extent) * columns.extent;
  std::vector<Tally> cells(rows.cells() * across);
  Job job{.payload = values_of(tensor, "plot")};
  job.max_block = std::min<int64_t>(rows.step * columns.step, 64) * kMostTalliesInBlock * width;
  job.process = [&](const Block& block, Workspace& workspace) -> Commit {
    int64_t at = block.starts[0] / width;
    const int64_t last = at + std::ssize(block.bytes) / width - 1;
    // The block's own tallies cover the rows of cells that it touches.
    const int64_t top = at / band;
    std::vector<Tally> own((last / band - top + 1) * across);
    for_each_piece(tensor.dtype, block.bytes, workspace, [&](Reals values) {
      for (int64_t done = 0; done < values.count;) {
        const int64_t count = std::min(values.count - done, band - at % band);
        add_band(values.part(done, count), at % columns.extent, columns,
                 &own[(at / band - top) * across]);
        done += count;
        at += count;
      }
    });
    return [&cells, start = top * across, own = std::move(own)] {
      for (size_t i = 0; i < own.size(); ++i) cells[start + i].add(own[i]);
    };
  };
  scan_values(tensor, std::move(job), context);
  return cells;
}

}  // namespace tensorctl
