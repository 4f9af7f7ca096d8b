#include <algorithm>

#include "core/checked.h"
#include "core/shape.h"
#include "core/tensor.h"
#include "ops/values/elements.h"
#include "pipeline/derived.h"
#include "pipeline/ranges.h"
#include "tensorctl/join.h"

namespace tensorctl {
namespace {

// On every axis but `free_axis`, which may be -1 for none.
void check_agrees(const Tensor& piece, const Tensor& first, int free_axis) {
  const std::string other = first.name == piece.name ? first.origin().file : "'" + first.name + "'";
  if (piece.dtype != first.dtype) {
    fail(ErrorKind::kUsage, "it is {} here, but {} in {}; choose one with `ModelCast::to`",
         piece.dtype.name(), first.dtype.name(), other);
  }
  Shape expected = first.shape;
  if (free_axis >= 0 && piece.shape.size() == expected.size())
    expected[free_axis] = piece.shape[free_axis];
  if (piece.shape == expected) return;
  fail(ErrorKind::kUsage, "the shape {} does not fit the {} of {}; {}", to_string(piece.shape),
       to_string(first.shape), other,
       free_axis < 0 ? "pieces that are stacked must have one shape"
                     : fmt::format("only axis {} may differ", free_axis));
}

}  // namespace

Tensor concatenate(std::span<const Tensor> pieces, int64_t axis) {
  if (pieces.empty()) fail(ErrorKind::kUsage, "there are no tensors to join");
  Tensor whole = pieces[0];
  const int along = with_error_context(whole, [&] { return axis_of(whole.shape, axis); });
  whole.shape[along] = 0;
  std::vector<PayloadPtr> parts;
  for (const Tensor& piece : pieces) {
    with_error_context(piece, [&] {
      check_agrees(piece, pieces[0], along);
      whole.shape[along] = checked_add(whole.shape[along], piece.shape[along]);
      parts.push_back(unpacked(logical(piece)));
    });
  }
  whole.layout = Layout::row_major(whole.shape.size());
  if (with_error_context(whole, [&] { return checked_nbytes(whole); }) == 0) parts.clear();
  const int64_t rows = element_count({whole.shape.begin(), whole.shape.begin() + along});
  whole.payload = packed(side_by_side(std::move(parts), rows), whole.dtype);
  return whole;
}

Tensor stack(std::span<const Tensor> pieces, int64_t axis) {
  std::vector<Tensor> slabs;
  for (const Tensor& piece : pieces) {
    with_error_context(piece, [&] {
      check_agrees(piece, pieces[0], -1);
      Shape shape = piece.shape;
      shape.push_back(std::ssize(pieces));
      const int along = axis_of(shape, axis);
      shape.pop_back();
      shape.insert(shape.begin() + along, 1);
      slabs.push_back(view(logical(piece), {}, shape));
    });
  }
  return concatenate(slabs, axis);
}

std::vector<Tensor> split_tensor(const Tensor& tensor, int64_t axis, const Shape& sizes) {
  return with_error_context(tensor, [&] {
    const int along = axis_of(tensor.shape, axis);
    int64_t total = 0;
    for (const int64_t size : sizes) total = checked_add(total, std::max<int64_t>(size, 0));
    if (total != tensor.shape[along] ||
        std::ranges::any_of(sizes, [](int64_t n) { return n < 0; })) {
      fail(ErrorKind::kUsage,
           "the sizes {} do not cut up axis {} of the shape {}; they must add up to {}",
           to_string(sizes), along, to_string(tensor.shape), tensor.shape[along]);
    }
    std::vector<Tensor> pieces;
    Slice slice(along + 1, {.stop = std::nullopt});
    bool is_verified = false;
    for (const int64_t size : sizes) {
      const int64_t start = slice.back().stop.value_or(0);
      slice.back() = {.start = start, .stop = start + size};
      PayloadPtr& payload = pieces.emplace_back(repack(tensor, {.slice = slice})).payload;
      if (size == 0 || std::exchange(is_verified, true)) continue;
      // No checksum covers a slice, so the first one answers for all.
      payload = derived({payload}, payload->size(), "first verify any checksum of the whole",
                        [whole = tensor.payload, payload](const Context& context) {
                          verify(context, whole);
                          return payload;
                        });
    }
    return pieces;
  });
}

}  // namespace tensorctl
