// Reading block-quantized tensors as float32.
#include <algorithm>

#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/tensor.h"
#include "kernels/ggml.h"
#include "pipeline/stage.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

using Kind = SliceTerm::Kind;

Tensor decoded(const Tensor& tensor, BlockDecoder decode) {
  Tensor result = tensor;
  result.dtype = builtin_dtype("float32");
  const int64_t in_unit = tensor.dtype.row().width();
  const auto apply = [=](std::span<const Bytes> in, MutableBytes out, int64_t) {
    decode(in[0].data(), out.data(), std::ssize(in[0]) / in_unit);
  };
  result.payload = staged({{payload_of(tensor), in_unit}},
                          {.description = fmt::format("decode {} blocks", tensor.dtype.name()),
                           .size = checked_nbytes(result),

                           .out_unit = tensor.dtype.block() * 4,
                           .start = stateless(apply)});
  return result;
}

// Two slices that together are `slice`. The first leaves the last axis whole and last.
std::pair<Slice, Slice> split_at_last_axis(const Slice& slice, size_t rank) {
  const auto indexes = [](const SliceTerm& t) { return t.kind <= Kind::kRange; };
  const auto indexed = static_cast<size_t>(std::count_if(slice.begin(), slice.end(), indexes));
  Slice outer;
  Slice inner = {{.kind = Kind::kEllipsis}};
  size_t axes = 0;
  for (const SliceTerm& term : slice) {
    const bool was_past = axes == rank;
    axes += term.kind == Kind::kEllipsis ? rank - indexed : indexes(term) ? 1 : 0;
    if (term.kind == Kind::kEllipsis) {
      if (!was_past) outer.push_back(term);
    } else {
      (axes < rank ? outer : inner).push_back(term);
      if (axes == rank && !was_past) outer.emplace_back();
    }
  }
  return {outer, inner};
}

}  // namespace

Tensor with_values(const Tensor& tensor, const Slice& slice) {
  const BlockDecoder decode = decoder_for(tensor.dtype);
  if (decode == nullptr) return slice.empty() ? tensor : repack(tensor, {.slice = slice});
  return with_error_context(tensor, [&] {
    if (slice.empty()) return decoded(tensor, decode);
    // Only the rows that are wanted are decoded, and the last axis can then be cut anywhere.
    sliced_shape(tensor.shape, slice);  // for its checks
    const auto halves = split_at_last_axis(slice, tensor.shape.size());
    return repack(decoded(repack(tensor, {.slice = halves.first}), decode),
                  {.slice = halves.second});
  });
}

}  // namespace tensorctl
