#include "ops/compute/rearrange.h"

#include <algorithm>
#include <numeric>

#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/shape.h"
#include "ops/compute/fuse.h"
#include "ops/gather/broadcast.h"
#include "ops/values/elements.h"
#include "pipeline/derived.h"
#include "pipeline/spool.h"
#include "tensorctl/join.h"

namespace tensorctl {
namespace {

using SliceKind = SliceTerm::Kind;

// The source is [outer, extent, run], and the result [outer, indices, run].
struct Lookup {
  int64_t extent = 0;
  int64_t run = 0;  // in bytes
  Bytes source;
  Bytes indices;

  void fill(int64_t offset, MutableBytes out) const {
    const int64_t count = std::ssize(indices) / 8;
    for (int64_t entry = offset / run, skipped = offset % run; !out.empty(); ++entry, skipped = 0) {
      const auto index = load<int64_t>(&indices[entry % count * 8]);
      if (index < -extent || index >= extent) {
        fail(ErrorKind::kUsage, "the index {} is outside an axis of {}; clip(...) bounds indices",
             index, extent);
      }
      const int64_t row = entry / count * extent + (index < 0 ? index + extent : index);
      const int64_t size = std::min(run - skipped, std::ssize(out));
      std::memcpy(out.data(), &source[row * run + skipped], size);
      out = out.subspan(size);
    }
  }
};

Term looked_up(const Term& term, int axis, const Term& indices) {
  const Tensor source = tensor_of(term);
  const Shape after(source.shape.begin() + axis + 1, source.shape.end());
  Shape shape(source.shape.begin(), source.shape.begin() + axis);
  shape.insert(shape.end(), indices->shape.begin(), indices->shape.end());
  shape.insert(shape.end(), after.begin(), after.end());
  Tensor result = array_of(source.dtype, shape);
  const int64_t width = source.dtype.row().width();
  const int64_t size = checked_mul(element_count(shape), width);
  const Lookup geometry{source.shape[axis], size == 0 ? 0 : element_count(after) * width};
  const std::vector sources = {values_of(source, "indexing"), computed(indices).payload};
  const auto look_up = [=](const Context& context) {
    const std::vector mappings = {addressable(context, sources[0], Verify::kNothing),
                                  addressable(context, sources[1], Verify::kChecksum)};
    const Lookup lookup{geometry.extent, geometry.run, mappings[0].bytes, mappings[1].bytes};
    return generated(
        size, 1, "", [lookup](int64_t at, MutableBytes out, Workspace&) { lookup.fill(at, out); },
        mappings);
  };
  result.payload =
      packed(derived(sources, size, fmt::format("look the indices up on axis {}", axis), look_up),
             source.dtype);
  return term_like(term, result);
}

}  // namespace

Term sliced(const Term& term, const Slice& slice) {
  return term_like(term, repack(tensor_of(term), {.slice = slice}));
}

Term permuted(const Term& term, const std::vector<int>& order) {
  return term_like(term, repack(tensor_of(term), {.permute = order}));
}

Term transposed(const Term& term) {
  std::vector<int> order(term->shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  return permuted(term, order);
}

Term reshaped(const Term& term, const Shape& shape) {
  return term_like(term, view(logical(tensor_of(term)), {}, shape));
}

Term flipped(const Term& term, const std::optional<Shape>& axes) {
  Slice slice(term->shape.size());
  for (const int axis : distinct_axes(term->shape, axes)) slice[axis].step = -1;
  return sliced(term, slice);
}

Term padded(const Term& term, const Shape& widths, const Term& value) {
  if (value->dtype.kind() > std::max(term->dtype.kind(), DTypeKind::kInteger)) {
    fail(ErrorKind::kUsage, "{} is padded with an integer; or cast it first with float32(...)",
         term->dtype.name());
  }
  const Tensor filler = computed(in_lane(value, term->lane));
  Tensor result = computed(term);
  for (size_t axis = 0; axis < term->shape.size(); ++axis) {
    const auto margin = [&](int64_t width) {
      if (width < 0) fail(ErrorKind::kUsage, "padding cannot be negative; to crop, use a slice");
      Shape shape = result.shape;
      shape[axis] = width;
      return broadcast_to(filler, shape);
    };
    result = concatenate(std::array{margin(widths[2 * axis]), result, margin(widths[2 * axis + 1])},
                         static_cast<int64_t>(axis));
  }
  return term_like(term, result);
}

Term taken(const Term& term, Slice slice, size_t position, const Term& indices) {
  if (indices->lane != Lane::kInt64) {
    fail(ErrorKind::kUsage, "indices are integers, not {}; {}", indices->dtype.name(),
         indices->lane == Lane::kBool ? "the command masked-select applies a mask"
                                      : "cast them with int64(...)");
  }
  slice[position] = {};
  const Term rest = sliced(term, slice);
  const auto gives_axis = [](const SliceTerm& t) {
    return t.kind == SliceKind::kRange || t.kind == SliceKind::kNewAxis;
  };
  const std::span before = std::span(slice).first(position);
  const std::span later = std::span(slice).subspan(position);
  const auto axis =
      static_cast<int>(std::ranges::count(before, SliceKind::kEllipsis, &SliceTerm::kind) > 0
                           ? std::ssize(rest->shape) - std::ranges::count_if(later, gives_axis)
                           : std::ranges::count_if(before, gives_axis));
  Term result = looked_up(rest, axis, indices);
  // NumPy puts the axes of the indices first where a slice parts them from an integer.
  slice[position].kind = SliceKind::kIndex;
  int runs = 0;
  for (size_t i = 0; i < slice.size(); ++i) {
    if (slice[i].kind == SliceKind::kIndex && (i == 0 || slice[i - 1].kind != SliceKind::kIndex))
      ++runs;
  }
  if (runs == 1) return result;
  std::vector<int> order(result->shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + axis,
              order.begin() + axis + std::ssize(indices->shape));
  return permuted(result, order);
}

}  // namespace tensorctl
