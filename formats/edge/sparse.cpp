// The levels are walked in order. A dense one visits every index, and a compressed one those that
// it lists for the position of its parent. Levels past the rank lie inside a block.
#include "edge/sparse.h"

#include <algorithm>

#include "common/reading.h"
#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/shape.h"
#include "pipeline/derived.h"
#include "pipeline/spool.h"

namespace tensorctl {
namespace {

constexpr int64_t kLargestDense = 128 << 20;  // it is made in memory

struct SparseLevel {
  int64_t extent = 0;
  int64_t stride = 0;  // in the dense tensor, in bytes
  bool is_compressed = false;
  Shape segments;
  Shape indices;
};

void require_sparse(bool is_sound) {
  if (!is_sound)
    fail(ErrorKind::kBadInput, "its sparse indices do not fit its shape; the file is damaged");
}

Shape index_vector(const FlatTable& level, int field) {
  const FlatTable list = level.table(field + 1);
  const auto kind = level.number<uint8_t>(field);
  return kind == 1   ? list.numbers<int32_t>(0)
         : kind == 2 ? list.numbers<uint16_t>(0)
                     : list.numbers<uint8_t>(0);
}

std::vector<SparseLevel> levels_of(const FlatTable& sparsity, const Tensor& tensor) {
  const Shape order = sparsity.numbers<int32_t>(0);
  const Shape blocked_axes = sparsity.numbers<int32_t>(1);
  const std::vector<FlatTable> tables = sparsity.tables(2);
  const int64_t rank = std::ssize(tensor.shape);
  require_sparse(order.size() == tables.size() && std::ssize(blocked_axes) <= rank &&
                 std::ssize(order) == rank + std::ssize(blocked_axes));
  Shape extents = tensor.shape;
  Shape strides = row_major_strides(extents);
  for (const int64_t axis : blocked_axes) {
    const auto level = std::ranges::find(order, std::ssize(extents));
    require_sparse(axis >= 0 && axis < rank && level != order.end());
    const int64_t block = tables[level - order.begin()].number<int32_t>(1);
    require_sparse(block > 0 && extents[axis] % block == 0);
    extents.push_back(block);
    strides.push_back(strides[axis]);
    extents[axis] /= block;
    strides[axis] *= block;
  }
  std::vector<SparseLevel> levels;
  for (size_t i = 0; i < order.size(); ++i) {
    require_sparse(order[i] >= 0 && order[i] < std::ssize(order) &&
                   std::ranges::count(order, order[i]) == 1);
    levels.push_back({extents[order[i]], strides[order[i]] * tensor.dtype.row().width(),
                      tables[i].number<int8_t>(0) != 0, index_vector(tables[i], 2),
                      index_vector(tables[i], 4)});
  }
  return levels;
}

// Returns how many values are stored. Indices ascend, so that is no more than the dense tensor has.
int64_t check_levels(const std::vector<SparseLevel>& levels) {
  int64_t positions = 1;
  for (const SparseLevel& level : levels) {
    if (!level.is_compressed) {
      positions *= level.extent;
      continue;
    }
    const Shape& segments = level.segments;
    require_sparse(std::ssize(segments) == positions + 1 && segments[0] == 0 &&
                   std::ranges::is_sorted(segments) &&
                   segments.back() == std::ssize(level.indices));
    for (int64_t parent = 0; parent < positions; ++parent) {
      for (int64_t i = segments[parent], last = -1; i < segments[parent + 1];
           last = level.indices[i++])
        require_sparse(level.indices[i] > last && level.indices[i] < level.extent);
    }
    positions = segments.back();
  }
  return positions;
}

void scatter(std::span<const SparseLevel> levels, int64_t position, Bytes values, int64_t width,
             char* out) {
  if (levels.empty()) {
    std::memcpy(out, &values[position * width], width);
    return;
  }
  const SparseLevel& level = levels[0];
  const int64_t first = level.is_compressed ? level.segments[position] : position * level.extent;
  const int64_t end = level.is_compressed ? level.segments[position + 1] : first + level.extent;
  for (int64_t i = first; i < end; ++i) {
    const int64_t index = level.is_compressed ? level.indices[i] : i - first;
    scatter(levels.subspan(1), i, values, width, out + index * level.stride);
  }
}

}  // namespace

void make_dense(Tensor& tensor, const FlatTable& sparsity) {
  const int64_t size = tensor.nbytes();
  if (tensor.dtype.row().is_packed() || size > kLargestDense || size == 0) {
    return mark_unreadable(
        tensor, "it is sparse, and is empty, packed or past the limit of 128 MiB for that");
  }
  const int64_t width = tensor.dtype.row().width();
  const std::vector<SparseLevel> levels = levels_of(sparsity, tensor);
  const PayloadPtr stored = tensor.payload;
  require_sparse(check_levels(levels) * width == stored->size());
  tensor.payload = derived({stored}, size, "make it dense", [=](const Context& context) {
    std::string dense(size, '\0');
    scatter(levels, 0, addressable(context, stored, Verify::kNothing).bytes, width, dense.data());
    return memory_payload(std::move(dense));
  });
}

}  // namespace tensorctl
