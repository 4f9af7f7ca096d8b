// With K elements to 128 bits, a tile is K columns by as many rows as a vector has lanes:
//
//   1. Vector k is loaded in 128-bit blocks from rows k, K + k, 2K + k ...
//   2. log2(K) rounds of interleaving transpose the K x K square within each block, which is
//      cheap because no lane leaves its block.
//   3. Vector c is now column c for all the rows: one full store.
//
// The last tile of each edge is moved back to overlap its neighbour, so there is no remainder.
// Where a whole side is shorter than K, the tile is only partly used.
#include "kernels/transpose.h"

#include <algorithm>
#include <array>

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/transpose.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR

// Bytes of each source row that are used up before moving down to the next rows.
constexpr int64_t kPanelBytes = 256;
// A store that misses the cache holds up those behind it, and no hardware prefetcher follows a
// panel's many columns. So each asks for its line this far ahead.
constexpr int64_t kStoreAhead = 192;
constexpr int64_t kSmallTranspose = 8 << 10;  // bytes

template <class D>
constexpr int64_t kLanes = static_cast<int64_t>(hn::MaxLanes(D()));

template <class D>
constexpr int64_t kBlocks = kLanes<D>* static_cast<int64_t>(sizeof(hn::TFromD<D>)) / 16;

template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const uint8_t* from, int64_t stride) {
  if constexpr (kBlocks<D> == 1) {
    return load_lanes(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, from + kBlocks<D> / 2 * stride, stride),
                       load_blocks(half, from, stride));
  }
}

template <class D>
using Square = std::array<hn::Vec<D>, 16 / sizeof(hn::TFromD<D>)>;

template <class D>
HWY_INLINE void transpose_blocks(D d, Square<D>& v) {
  constexpr int kSide = 16 / sizeof(hn::TFromD<D>);
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
    const Square<D> old = v;
#pragma GCC unroll 8
    for (size_t k = 0; k < kSide / 2; ++k) {
      v[2 * k] = hn::InterleaveLower(d, old[k], old[k + kSide / 2]);
      v[2 * k + 1] = hn::InterleaveUpper(d, old[k], old[k + kSide / 2]);
    }
  }
}

// Reads K columns, and writes the first `columns` of them.
template <class D>
HWY_INLINE void transpose_tile(D d, const uint8_t* from, int64_t from_stride, uint8_t* to,
                               int64_t to_stride, int64_t columns) {
  constexpr int kSide = 16 / sizeof(hn::TFromD<D>);
  Square<D> v = {};
#pragma GCC unroll 16
  for (int k = 0; k < kSide; ++k) {
    v[k] = load_blocks(d, from + k * from_stride, kSide * from_stride);
  }
  transpose_blocks(d, v);
#pragma GCC unroll 16
  for (int k = 0; k < kSide; ++k) {
    if (k < columns) store_lanes(v[k], d, to + k * to_stride);
  }
}

template <int kForWriting>
HWY_INLINE void prefetch_run(const uint8_t* run, int64_t size) {
  constexpr int kLevel = 2 + kForWriting;
  for (int64_t b = 0; b < size; b += kCacheLine) __builtin_prefetch(run + b, kForWriting, kLevel);
  __builtin_prefetch(run + size - 1, kForWriting, kLevel);
}

// Needs rows and columns for one tile of 128-bit vectors.
template <class D>
void transpose_tiled(D d, const Transpose& s, const uint8_t* from, uint8_t* to) {
  if constexpr (kBlocks<D> != 1) {
    if (s.rows < kLanes<D>) return transpose_tiled(hn::Half<D>(), s, from, to);
  }
  constexpr int64_t kWidth = sizeof(hn::TFromD<D>);
  constexpr int64_t kSide = 16 / kWidth;
  constexpr int64_t kPanel = kPanelBytes / kWidth;
  const int64_t from_stride = s.from_stride;
  const int64_t to_stride = s.to_stride;
  const int64_t rows = s.rows;
  const int64_t columns = s.columns;
  for (int64_t left = 0; left < columns; left += kPanel) {
    const int64_t right = std::min(columns, left + kPanel);
    for (int64_t top = 0; top < rows; top += kLanes<D>) {
      const int64_t row = std::min(top, rows - kLanes<D>);
      // Hardware prefetchers follow only a few rows at once, so ask for the next tiles by hand.
      const bool last = top + kLanes<D> >= rows;
      if (std::abs(from_stride) > kPanelBytes && (!last || right < columns)) {
        const uint8_t* next =
            last ? from + right * kWidth
                 : from + std::min(top + kLanes<D>, rows - kLanes<D>) * from_stride + left * kWidth;
        for (int64_t r = 0; r < kLanes<D>; ++r, next += from_stride) {
          prefetch_run<0>(next, (right - left) * kWidth);
        }
      }
      const bool stores_ahead = (rows - row) * kWidth > kStoreAhead && to_stride > kPanelBytes;
      for (int64_t next = left; next < right; next += kSide) {
        const int64_t column = std::min(next, columns - kSide);
        for (int64_t k = 0; stores_ahead && k < kSide; ++k)
          __builtin_prefetch(to + (column + k) * to_stride + row * kWidth + kStoreAhead, 1, 3);
        transpose_tile(d, from + row * from_stride + column * kWidth, from_stride,
                       to + column * to_stride + row * kWidth, to_stride, kSide);
      }
    }
  }
}

// Small transposes with scattered lines end before their own prefetching helps. So each runs one
// step late, once the next one's lines have been asked for.
template <class D>
void transpose_small(D d, const Transpose& s, const uint8_t* from, uint8_t* to,
                     const Loops& around) {
  const uint8_t* last_in = nullptr;
  uint8_t* last_out = nullptr;
  for_each_step(around, from, to, [&](const uint8_t* in, uint8_t* out) HWY_ATTR {
    for (int64_t k = 0; k < s.columns; ++k)
      prefetch_run<1>(out + k * s.to_stride, s.rows * s.width);
    for (int64_t k = 0; std::abs(s.from_stride) > kPanelBytes && k < s.rows; ++k)
      prefetch_run<0>(in + k * s.from_stride, s.columns * s.width);
    if (last_in != nullptr) transpose_tiled(d, s, last_in, last_out);
    last_in = in;
    last_out = out;
  });
  transpose_tiled(d, s, last_in, last_out);
}

// Fewer than K columns. A tile reads past them, so one that might pass `end` goes element by
// element.
template <class D>
void transpose_narrow(D d, const Transpose& s, const uint8_t* from, uint8_t* to,
                      const uint8_t* end) {
  if constexpr (kBlocks<D> != 1) {
    if (s.rows < kLanes<D>) return transpose_narrow(hn::Half<D>(), s, from, to, end);
  }
  constexpr int64_t kWidth = sizeof(hn::TFromD<D>);
  const Transpose shape = s;
  const int64_t reach = std::max<int64_t>(0, (kLanes<D> - 1) * s.from_stride) + 16;
  for (int64_t top = 0; top < shape.rows; top += kLanes<D>) {
    const int64_t row = std::min(top, shape.rows - kLanes<D>);
    const uint8_t* in = from + row * shape.from_stride;
    if (end - in >= reach) {
      transpose_tile(d, in, shape.from_stride, to + row * kWidth, shape.to_stride, shape.columns);
      continue;
    }
    const std::array<Loop, 2> tile = {
        {{shape.columns, kWidth, shape.to_stride}, {kLanes<D>, shape.from_stride, kWidth}}};
    for_each_step(tile, in, to + row * kWidth,
                  [](const uint8_t* a, uint8_t* b) { std::memcpy(b, a, kWidth); });
  }
}

// Fewer than K rows, of kMove to 2 * kMove bytes. Each 128-bit block has K columns of its own, and
// a column leaves by two overlapping moves.
template <int64_t kMove, class D>
void transpose_low(D d, const Transpose& s, const uint8_t* from, uint8_t* to) {
  if constexpr (kBlocks<D> != 1) {
    if (s.columns < kLanes<D>) return transpose_low<kMove>(hn::Half<D>(), s, from, to);
  }
  constexpr int64_t kWidth = sizeof(hn::TFromD<D>);
  constexpr int64_t kSide = 16 / kWidth;
  const Transpose shape = s;
  const int64_t last = shape.rows * kWidth - kMove;
  for (int64_t left = 0; left < shape.columns; left += kLanes<D>) {
    const int64_t column = std::min(left, shape.columns - kLanes<D>);
    Square<D> v = {};
#pragma GCC unroll 16
    for (int64_t k = 0; k < kSide; ++k) {
      v[k] =
          load_lanes(d, from + std::min(k, shape.rows - 1) * shape.from_stride + column * kWidth);
    }
    transpose_blocks(d, v);
    std::array<std::array<uint8_t, 16 * kBlocks<D>>, kSide> done;
#pragma GCC unroll 16
    for (int64_t k = 0; k < kSide; ++k) store_lanes(v[k], d, done[k].data());
    uint8_t* out = to + column * shape.to_stride;
    for (int64_t block = 0; block < kBlocks<D>; ++block) {
#pragma GCC unroll 16
      for (int64_t k = 0; k < kSide; ++k, out += shape.to_stride) {
        std::memcpy(out, &done[k][16 * block], kMove);
        if (last > 0) std::memcpy(out + last, &done[k][16 * block + last], kMove);
      }
    }
  }
}

// Just past the last byte that the whole nest reads.
const uint8_t* source_end(const Transpose& s, const uint8_t* from, Loops loops) {
  loops.push_back({s.rows, s.from_stride});
  for (const Loop& loop : loops) from += std::max<int64_t>(0, (loop.count - 1) * loop.from);
  return from + s.columns * s.width;
}

// Two to four rows into pixels: planar RGB to interleaved.
template <class D>
void interleave(D d, const Transpose& s, const uint8_t* from, uint8_t* to) {
  if constexpr (kBlocks<D> != 1) {
    if (s.columns < kLanes<D>) return interleave(hn::Full128<hn::TFromD<D>>(), s, from, to);
  }
  using T = hn::TFromD<D>;
  const int64_t stride = s.from_stride;
  const int64_t rows = s.rows;
  const int64_t columns = s.columns;
  for (int64_t next = 0; next < columns; next += kLanes<D>) {
    const int64_t column = std::min(next, columns - kLanes<D>);
    const uint8_t* in = from + column * sizeof(T);
    T* out = reinterpret_cast<T*>(to) + column * rows;
    const auto a = load_lanes(d, in);
    const auto b = load_lanes(d, in + stride);
    if (rows == 2) {
      hn::StoreInterleaved2(a, b, d, out);
    } else if (rows == 3) {
      hn::StoreInterleaved3(a, b, load_lanes(d, in + 2 * stride), d, out);
    } else {
      hn::StoreInterleaved4(a, b, load_lanes(d, in + 2 * stride), load_lanes(d, in + 3 * stride), d,
                            out);
    }
  }
}

// The first `columns` of pixels that are `channels` (2 to 4) wide, into planes.
template <class D>
void deinterleave(D d, const Transpose& s, int64_t channels, const uint8_t* from, uint8_t* to) {
  if constexpr (kBlocks<D> != 1) {
    if (s.rows <= kLanes<D>)
      return deinterleave(hn::Full128<hn::TFromD<D>>(), s, channels, from, to);
  }
  using T = hn::TFromD<D>;
  const int64_t stride = s.to_stride;
  const int64_t rows = s.rows - 1;  // a vector might read past the end of the last pixel
  const int64_t columns = s.columns;
  for (int64_t k = 0; k < columns; ++k) {
    std::memcpy(to + k * stride + rows * sizeof(T), from + (rows * channels + k) * sizeof(T),
                sizeof(T));
  }
  for (int64_t next = 0; next < rows; next += kLanes<D>) {
    const int64_t row = std::min(next, rows - kLanes<D>);
    const T* in = reinterpret_cast<const T*>(from) + row * channels;
    std::array<hn::Vec<D>, 4> v = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    if (channels == 2) {
      hn::LoadInterleaved2(d, in, v[0], v[1]);
    } else if (channels == 3) {
      hn::LoadInterleaved3(d, in, v[0], v[1], v[2]);
    } else {
      hn::LoadInterleaved4(d, in, v[0], v[1], v[2], v[3]);
    }
    uint8_t* out = to + row * sizeof(T);
#pragma GCC unroll 4
    for (int64_t k = 0; k < 4; ++k) {
      if (k < columns) store_lanes(v[k], d, out + k * stride);
    }
  }
}

template <typename T>
bool transpose_as(const Transpose& s, const uint8_t* from, uint8_t* to, const Loops& around) {
  constexpr int64_t kWidth = sizeof(T);
  constexpr int64_t kSide = 16 / kWidth;
  const hn::ScalableTag<T> d;
  // With wider elements, tiles serve short sides well.
  constexpr int64_t kVector = kWidth < 4 ? kSide : kLanes<hn::ScalableTag<T>>;
  const auto aligned = [&](const uint8_t* start, int64_t Loop::*stride) {
    return reinterpret_cast<uintptr_t>(start) % kWidth == 0 &&
           std::all_of(around.begin(), around.end(),
                       [&](const Loop& loop) { return loop.*stride % kWidth == 0; });
  };
  const int64_t channels = s.from_stride / kWidth;
  const auto repeat = [&](const auto& kernel) { for_each_step(around, from, to, kernel); };
  // A tile that is less than a third used is no faster than copying element by element.
  const bool full_enough = kWidth < 4 && 3 * std::min(s.rows, s.columns) > kSide;
  if (s.rows <= 4 && s.to_stride == s.rows * kWidth && s.columns >= kVector &&
      aligned(to, &Loop::to)) {
    repeat([&](const uint8_t* in, uint8_t* out) HWY_ATTR { interleave(d, s, in, out); });
  } else if (channels >= s.columns && channels <= 4 && s.from_stride % kWidth == 0 &&
             s.rows > kVector && aligned(from, &Loop::from)) {
    repeat([&](const uint8_t* in, uint8_t* out)
               HWY_ATTR { deinterleave(d, s, channels, in, out); });
  } else if (s.rows >= kSide && s.columns >= kSide && s.to_stride > kPanelBytes &&
             s.rows * s.columns * kWidth <= kSmallTranspose) {
    transpose_small(d, s, from, to, around);
  } else if (s.rows >= kSide && s.columns >= kSide) {
    repeat([&](const uint8_t* in, uint8_t* out) HWY_ATTR { transpose_tiled(d, s, in, out); });
  } else if (full_enough && s.rows >= kSide) {
    const uint8_t* end = source_end(s, from, around);
    repeat([&](const uint8_t* in, uint8_t* out) HWY_ATTR { transpose_narrow(d, s, in, out, end); });
  } else if (full_enough && s.columns >= kSide) {
    repeat([&](const uint8_t* in, uint8_t* out) HWY_ATTR {
      s.rows* kWidth < 8 ? transpose_low<4>(d, s, in, out) : transpose_low<8>(d, s, in, out);
    });
  } else {
    return false;
  }
  return true;
}

#else

template <typename T>
bool transpose_as(const Transpose&, const uint8_t*, uint8_t*, const Loops&) {
  return false;
}

#endif

}  // namespace

bool transpose_all(const Transpose& s, const uint8_t* from, uint8_t* to, const Loops& around) {
  if (s.width == 1) return transpose_as<uint8_t>(s, from, to, around);
  if (s.width == 2) return transpose_as<uint16_t>(s, from, to, around);
  if (s.width == 4) return transpose_as<uint32_t>(s, from, to, around);
  return s.width == 8 && transpose_as<uint64_t>(s, from, to, around);
}

}  // namespace tensorctl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl {

bool try_transpose(const Transpose& shape, const uint8_t* from, uint8_t* to, const Loops& around) {
  return TENSORCTL_DISPATCH(transpose_all)(shape, from, to, around);
}

}  // namespace tensorctl
#endif
