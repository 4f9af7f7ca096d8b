// An element is nonzero if it has a bit set within a mask, which leaves out the sign of floats
// that have a -0. So the kernel knows only widths.
#include "kernels/nonzero.h"

#include <algorithm>
#include <array>

#include "core/scalar.h"
#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/nonzero.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::HWY_NAMESPACE {
namespace {

// `test` gives a mask of the lanes to mark or, with `inverted`, of those not to.
template <typename T, class Test>
HWY_INLINE void mark_with(const Test& test, bool inverted, const uint8_t* in, int64_t count,
                          uint8_t* marks) {
  const auto mark_64 = [&](const uint8_t* from) HWY_ATTR {
    const hn::ScalableTag<T> d;
    constexpr size_t kLanes = hn::MaxLanes(d);
    uint64_t word = 0;
#pragma GCC unroll 16
    for (size_t i = 0; i < 64; i += kLanes) {
      // Reading more bytes than were stored would stall the CPU.
      std::array<uint8_t, 8> stored;
      hn::StoreMaskBits(d, test(d, load_lanes(d, from + i * sizeof(T))), stored.data());
      uint64_t bits = 0;
      std::memcpy(&bits, stored.data(), (kLanes + 7) / 8);
      word |= bits << i;
    }
    return inverted ? ~word : word;
  };
  int64_t i = 0;
  for (; i + 64 <= count; i += 64) store(marks + i / 8, mark_64(in + i * sizeof(T)));
  if (i == count) return;
  std::array<uint8_t, 64 * sizeof(T)> tail{};
  std::memcpy(tail.data(), in + i * sizeof(T), (count - i) * sizeof(T));
  const uint64_t word = mark_64(tail.data()) & ((uint64_t{1} << (count - i)) - 1);
  std::memcpy(marks + i / 8, &word, (count - i + 7) / 8);
}

template <typename T>
void mark_words(const uint8_t* in, int64_t count, uint64_t mask, uint8_t* marks) {
  const auto is_zero = [mask](auto d, auto v) HWY_ATTR {
    return hn::Eq(hn::And(v, hn::Set(d, static_cast<T>(mask))), hn::Zero(d));
  };
  mark_with<T>(is_zero, true, in, count, marks);
}

template <typename T>
void mark_runs(const CodeSet& set, const uint8_t* in, int64_t count, uint8_t* marks) {
  const auto is_in_a_run = [runs = set.runs](auto d, auto v) HWY_ATTR {
    const auto is_in = [&](const CodeRun& run) HWY_ATTR {
      return hn::Lt(hn::Sub(v, hn::Set(d, static_cast<T>(run.first))),
                    hn::Set(d, static_cast<T>(run.count)));
    };
    return hn::Or(is_in(runs[0]), is_in(runs[1]));
  };
  mark_with<T>(is_in_a_run, set.inverted, in, count, marks);
}

// complex128: the two halves are merged first.
void mark_pairs(const uint8_t* in, int64_t count, uint64_t mask, uint8_t* marks) {
  std::array<uint64_t, 64> merged{};
  for (int64_t done = 0; done < count; done += 64) {
    const int64_t strip = std::min<int64_t>(64, count - done);
    for (int64_t i = 0; i < strip; ++i) {
      const uint8_t* element = in + (done + i) * 16;
      merged[i] = load<uint64_t>(element) | load<uint64_t>(element + 8);
    }
    mark_words<uint64_t>(reinterpret_cast<const uint8_t*>(merged.data()), strip, mask,
                         marks + done / 8);
  }
}

}  // namespace

void mark(int64_t width, const uint8_t* in, int64_t count, uint64_t mask, uint8_t* marks) {
  const auto kernel = width == 1   ? mark_words<uint8_t>
                      : width == 2 ? mark_words<uint16_t>
                      : width == 4 ? mark_words<uint32_t>
                      : width == 8 ? mark_words<uint64_t>
                                   : mark_pairs;
  kernel(in, count, mask, marks);
}

void mark_set(int64_t width, const CodeSet& set, const uint8_t* in, int64_t count, uint8_t* marks) {
  const auto kernel = width == 1   ? mark_runs<uint8_t>
                      : width == 2 ? mark_runs<uint16_t>
                      : width == 4 ? mark_runs<uint32_t>
                                   : mark_runs<uint64_t>;
  kernel(set, in, count, marks);
}

// Here so that it is compiled for targets that have an instruction for it.
int64_t count_bits(const uint8_t* marks, size_t size) {
  int64_t total = 0;
  size_t at = 0;
  for (; at + 8 <= size; at += 8) total += __builtin_popcountll(load<uint64_t>(marks + at));
  for (; at < size; ++at) total += __builtin_popcount(marks[at]);
  return total;
}

}  // namespace tensorctl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl {

void mark_nonzero(const DType& dtype, const uint8_t* in, int64_t count, uint8_t* marks) {
  const DType part = part_of(dtype);
  const DTypeRow& real = part.row();
  const bool is_float = real.kind == DTypeKind::kFloat;
  if (is_float && !real.format.has_zero()) {
    std::fill_n(marks, count / 8, 0xff);
    if (count % 8 != 0) marks[count / 8] = static_cast<uint8_t>((1 << (count % 8)) - 1);
    return;
  }
  uint64_t mask =
      is_float && real.format.has_negative_zero() ? real.format.magnitude_mask() : real.mask();
  if (dtype.kind() == DTypeKind::kComplex && real.bits < 64) mask |= mask << real.bits;
  TENSORCTL_DISPATCH(mark)(dtype.row().width(), in, count, mask, marks);
}

void mark_nonzero_reference(const DType& dtype, const uint8_t* in, int64_t count, uint8_t* marks) {
  const DType truth = builtin_dtype("bool");
  std::fill_n(marks, (count + 7) / 8, 0);
  for (int64_t i = 0; i < count; ++i) {
    uint8_t nonzero = 0;
    cast_reference(dtype, truth, Overflow::kAllow, in + i * dtype.row().width(), &nonzero, 1);
    marks[i / 8] |= static_cast<uint8_t>(nonzero << (i % 8));
  }
}

void mark_codes(int64_t width, const CodeSet& set, const uint8_t* in, int64_t count,
                uint8_t* marks) {
  TENSORCTL_DISPATCH(mark_set)(width, set, in, count, marks);
}

int64_t count_marks(Bytes marks) {
  return TENSORCTL_DISPATCH(count_bits)(marks.data(), marks.size());
}

void expand_marks(const uint8_t* marks, int64_t count, uint8_t* out) {
  // The product repeats the byte eight times, the mask keeps bit k of copy k, and the sum carries
  // any kept bit to the top of its byte.
  const auto expand = [](uint64_t byte) {
    const uint64_t kept = (byte * 0x0101010101010101) & 0x8040201008040201;
    return ((kept + 0x7f7f7f7f7f7f7f7f) >> 7) & 0x0101010101010101;
  };
  for (int64_t i = 0; i < count / 8; ++i) store(out + i * 8, expand(marks[i]));
  if (count % 8 == 0) return;
  const uint64_t tail = expand(marks[count / 8]);
  std::memcpy(out + count / 8 * 8, &tail, count % 8);
}

}  // namespace tensorctl
#endif
