// The mask is read first and kept as a bit an element; then one pass over the values keeps those
// that it marks.
#include "core/checked.h"
#include "core/dtype_table.h"
#include "kernels/nonzero.h"
#include "ops/gather/repack.h"
#include "ops/search/bounds.h"
#include "ops/values/elements.h"
#include "pipeline/spool.h"
#include "pipeline/stage.h"

namespace tensorctl {
namespace {

// Unpacked, in the row-major order of `shape`.
PayloadPtr broadcast(const Tensor& tensor, const Shape& shape) {
  return with_error_context(tensor, [&] {
    Addressing addressing = addressing_of(tensor.shape, tensor.layout);
    for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
      if (tensor.shape[axis] == 1) addressing.axes[axis] = {};
    }
    addressing.axes.insert(addressing.axes.begin(), shape.size() - tensor.shape.size(), {});
    return unpacked(
        gathered(tensor, shape, Layout::row_major(shape.size()), addressing, Verify::kChecksum));
  });
}

Mapping marks_of(const Tensor& mask, const Shape& shape, const Context& context) {
  const auto mark = [dtype = mask.dtype](Bytes in, MutableBytes out, int64_t) {
    mark_nonzero(dtype, in.data(), std::ssize(in), out.data());
  };
  const PayloadPtr marks =
      staged(broadcast(mask, shape), {.description = "mark the mask",
                                      .size = ceil_div(element_count(shape), 8),
                                      .in_unit = 8,
                                      .start = stateless(mark)});
  return with_error_context(mask, [&] { return addressable(context, marks, Verify::kChecksum); });
}

// With a constant width, a copy is one instruction.
template <int64_t kWidth>
int64_t keep_marked(MutableBytes values, Bytes marks, int64_t any_width) {
  const int64_t width = kWidth > 0 ? kWidth : any_width;
  uint8_t* next = values.data();
  for_each_mark(marks, [&](int64_t i) {
    std::memmove(std::exchange(next, next + width), values.data() + i * width, width);
  });
  return next - values.data();
}

}  // namespace

Tensor masked_select(const Tensor& tensor, const Tensor& mask, const Context& context) {
  const Shape shape = masked_shape(tensor, mask);
  const int64_t width = tensor.dtype.row().width();
  if (tensor.dtype.block() > 1 || width == 0 || width > kBlockBytes) {
    with_error_context(tensor, [&] { require_values(tensor.dtype, "masked-select"); });
  }
  const PayloadPtr values = broadcast(tensor, shape);
  const Mapping marks = marks_of(mask, shape, context);
  const auto keep = width == 1   ? keep_marked<1>
                    : width == 2 ? keep_marked<2>
                    : width == 4 ? keep_marked<4>
                    : width == 8 ? keep_marked<8>
                                 : keep_marked<0>;
  Spool spool;
  const auto process = [&](const Block& block, Workspace&) -> Commit {
    const Bytes own = marks.bytes.subspan(block.starts[0] / width / 8,
                                          ceil_div(std::ssize(block.bytes) / width, 8));
    return [&spool, kept = block.bytes.first(keep(block.bytes, own, width))] { spool.write(kept); };
  };
  scan(context, {&tensor, 1},
       [&](size_t) { return Job{.payload = values, .unit = 8 * width, .process = process}; });
  const int64_t count = spool.position() / width;
  return result_within(masked_select_bound(tensor, mask), count, tensor,
                       packed(spool.finish(), tensor.dtype));
}

}  // namespace tensorctl
