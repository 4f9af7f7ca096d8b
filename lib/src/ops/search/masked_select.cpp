// The values and the mask are read side by side. A stage packs what each strip keeps into a slot
// of a fixed size, and the slots' contents go to a spool.
#include <algorithm>
#include <array>

#include "core/checked.h"
#include "core/dtype_table.h"
#include "kernels/nonzero.h"
#include "ops/gather/broadcast.h"
#include "ops/search/bounds.h"
#include "ops/values/elements.h"
#include "pipeline/spool.h"
#include "pipeline/stage.h"

namespace tensorctl {
namespace {

// Unpacked, in the row-major order of `shape`.
PayloadPtr broadcast(const Tensor& tensor, const Shape& shape) {
  return with_error_context(tensor, [&] { return unpacked(broadcast_to(tensor, shape)); });
}

constexpr int64_t kLongestStrip = 4096;  // elements
constexpr int64_t kLengthBytes = 8;      // at the start of a slot

// With a constant width, a copy is one instruction.
template <int64_t kWidth>
int64_t copy_marked(const uint8_t* values, Bytes marks, int64_t any_width, uint8_t* out) {
  const int64_t width = kWidth > 0 ? kWidth : any_width;
  uint8_t* next = out;
  for_each_mark(marks, [&](int64_t i) {
    std::memcpy(std::exchange(next, next + width), values + i * width, width);
  });
  return next - out;
}

PayloadPtr slots_of_kept(const Tensor& tensor, const Tensor& mask, const Shape& shape,
                         int64_t strip) {
  const int64_t width = tensor.dtype.row().width();
  const int64_t slot_size = kLengthBytes + strip * width;
  const auto copy = width == 1   ? copy_marked<1>
                    : width == 2 ? copy_marked<2>
                    : width == 4 ? copy_marked<4>
                    : width == 8 ? copy_marked<8>
                                 : copy_marked<0>;
  const auto keep = [=, dtype = mask.dtype](std::span<const Bytes> in, MutableBytes out, int64_t) {
    std::array<uint8_t, kLongestStrip / 8> marks{};
    uint8_t* slot = out.data();
    for (int64_t first = 0; first < std::ssize(in[1]); first += strip, slot += slot_size) {
      const int64_t count = std::min(strip, std::ssize(in[1]) - first);
      mark_nonzero(dtype, &in[1][first], count, marks.data());
      store(slot, copy(&in[0][first * width], Bytes(marks).first(ceil_div(count, 8)), width,
                       slot + kLengthBytes));
    }
  };
  return staged(
      {{broadcast(tensor, shape), strip * width}, {broadcast(mask, shape), strip, mask, true}},
      {.description = "keep what the mask marks",
       .size = checked_mul(ceil_div(element_count(shape), strip), slot_size),
       .out_unit = slot_size,
       .start = stateless(keep)});
}

// Moves the slots' contents together at the start, and returns them.
Bytes close_gaps(MutableBytes slots, int64_t slot_size) {
  int64_t kept = 0;
  for (int64_t at = 0; at < std::ssize(slots); at += slot_size) {
    const auto length = load<int64_t>(&slots[at]);
    std::memmove(&slots[kept], &slots[at + kLengthBytes], length);
    kept += length;
  }
  return slots.first(kept);
}

}  // namespace

Tensor masked_select(const Tensor& tensor, const Tensor& mask, const Context& context) {
  const Shape shape = masked_shape(tensor, mask);
  const int64_t width = tensor.dtype.row().width();
  if (tensor.dtype.block() > 1 || width == 0 || width > kBlockBytes) {
    with_error_context(tensor, [&] { require_values(tensor.dtype, "masked-select"); });
  }
  const int64_t strip = std::min(kLongestStrip, kBlockBytes / width);
  const PayloadPtr slots = slots_of_kept(tensor, mask, shape, strip);
  Spool spool;
  const auto process = [&](const Block& block, Workspace&) -> Commit {
    const Bytes kept = close_gaps(block.bytes, kLengthBytes + strip * width);
    return [&spool, kept] { spool.write(kept); };
  };
  scan(context, {&tensor, 1}, [&](size_t) { return Job{.payload = slots, .process = process}; });
  const int64_t count = spool.position() / width;
  return result_within(masked_select_bound(tensor, mask), count, tensor,
                       packed(spool.finish(), tensor.dtype));
}

}  // namespace tensorctl
