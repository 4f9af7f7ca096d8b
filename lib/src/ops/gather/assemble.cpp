// The first axis is cut wherever a chunk starts or ends. Each slab is then cut likewise along the
// next axis, and so on, until a cell lies within one chunk. The cells are joined on the way back.
#include "ops/gather/assemble.h"

#include <algorithm>
#include <set>

#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/tensor.h"
#include "pipeline/ranges.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

// Chunks that do not line up multiply each other's cuts. A grid needs its chunks times its rank.
constexpr int64_t kMostCuts = 1'000'000;

class Assembler {
 public:
  explicit Assembler(const Shape& shape) : begin_(shape.size()), end_(shape), shape_(shape) {}

  // `chunks` are those that reach into the current cell, which is cut on the axes before `axis`.
  PayloadPtr join(const std::vector<const Chunk*>& chunks, size_t axis, int64_t rows) {
    if (chunks.empty()) {
      fail(ErrorKind::kBadInput,
           "no rank has its elements {} of {}; a rank's file is missing, or is from another save",
           cell_text(), to_string(shape_));
    }
    if (axis == shape_.size()) return only_cell(chunks);
    std::set<int64_t> edges = {0, shape_[axis]};
    for (const Chunk* chunk : chunks) edges.insert({chunk->offsets[axis], end_of(*chunk, axis)});
    const std::vector<int64_t> cuts(edges.begin(), edges.end());
    std::vector<std::vector<const Chunk*>> slabs(cuts.size() - 1);
    for (const Chunk* chunk : chunks) {
      for (auto cut = std::ranges::lower_bound(cuts, chunk->offsets[axis]);
           *cut < end_of(*chunk, axis); ++cut) {
        if (++cuts_made_ > kMostCuts)
          fail(ErrorKind::kLimit, "its pieces need more cuts than the limit of {}", kMostCuts);
        slabs[cut - cuts.begin()].push_back(chunk);
      }
    }
    std::vector<PayloadPtr> parts;
    for (size_t i = 0; i < slabs.size(); ++i) {
      begin_[axis] = cuts[i];
      end_[axis] = cuts[i + 1];
      parts.push_back(join(slabs[i], axis + 1, rows * (cuts[i + 1] - cuts[i])));
    }
    begin_[axis] = 0;
    end_[axis] = shape_[axis];
    return side_by_side(std::move(parts), rows);
  }

 private:
  static int64_t end_of(const Chunk& chunk, size_t axis) {
    return chunk.offsets[axis] + chunk.tensor.shape[axis];
  }

  PayloadPtr only_cell(const std::vector<const Chunk*>& chunks) const {
    const Chunk& chunk = *chunks[0];
    if (chunks.size() > 1) {
      fail(
          ErrorKind::kBadInput,
          "the pieces in {} and {} overlap at {}; they are from different saves, or one is damaged",
          chunk.tensor.origin().file, chunks[1]->tensor.origin().file, cell_text());
    }
    Slice slice;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      slice.push_back(
          {.start = begin_[axis] - chunk.offsets[axis], .stop = end_[axis] - chunk.offsets[axis]});
    }
    const bool is_all = sliced_shape(chunk.tensor.shape, slice) == chunk.tensor.shape;
    return payload_of(is_all ? logical(chunk.tensor) : repack(chunk.tensor, {.slice = slice}));
  }

  std::string cell_text() const {
    std::string text;
    for (size_t axis = 0; axis < shape_.size(); ++axis)
      text += fmt::format("{}{}:{}", axis > 0 ? "," : "", begin_[axis], end_[axis]);
    return "[" + text + "]";
  }

  Shape begin_;
  Shape end_;
  const Shape& shape_;
  int64_t cuts_made_ = 0;
};

void check_chunk(const Tensor& whole, const Chunk& chunk) {
  const Tensor& piece = chunk.tensor;
  bool fits = piece.dtype == whole.dtype && piece.shape.size() == whole.shape.size() &&
              chunk.offsets.size() == whole.shape.size();
  for (size_t axis = 0; fits && axis < whole.shape.size(); ++axis) {
    fits = chunk.offsets[axis] >= 0 && chunk.offsets[axis] <= whole.shape[axis] - piece.shape[axis];
  }
  if (fits) return;
  fail(ErrorKind::kBadInput,
       "it is {} {}, but {} has a piece of {} {} at {}; that file is damaged, or from another save",
       whole.dtype.name(), to_string(whole.shape), piece.origin().file, piece.dtype.name(),
       to_string(piece.shape), to_string(chunk.offsets));
}

}  // namespace

Tensor assembled(Tensor whole, std::vector<Chunk> chunks) {
  whole.layout = Layout::row_major(whole.shape.size());
  whole.layout_is_incidental = true;
  with_error_context(whole, [&] {
    const int64_t size = checked_nbytes(whole);
    std::erase_if(chunks,
                  [](const Chunk& chunk) { return element_count(chunk.tensor.shape) == 0; });
    std::set<std::pair<Shape, Shape>> boxes;
    std::vector<const Chunk*> distinct;
    for (const Chunk& chunk : chunks) {
      check_chunk(whole, chunk);
      if (boxes.emplace(chunk.offsets, chunk.tensor.shape).second) distinct.push_back(&chunk);
    }
    if (distinct.size() > 1 && (whole.dtype.row().is_packed() || whole.dtype.block() > 1)) {
      fail(ErrorKind::kUnsupported,
           "pieces of {} cannot be joined, as its elements are not whole bytes",
           whole.dtype.name());
    }
    whole.payload = size == 0 ? memory_payload("") : Assembler(whole.shape).join(distinct, 0, 1);
  });
  return whole;
}

}  // namespace tensorctl
