// A shuffle looks up 16 entries by each byte's low half. For 256, the high half's bits then choose
// among 16 such results.
#include "kernels/byte_table.h"

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/byte_table.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace tensorctl::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR

using Octets = hn::ScalableTag<uint8_t>;

template <int kEntries>
HWY_INLINE hn::Vec<Octets> entries_for(const uint8_t* table, hn::Vec<Octets> bytes) {
  const Octets d;
  if constexpr (kEntries == 16) {
    return hn::TableLookupBytes(hn::LoadDup128(d, table), hn::And(bytes, hn::Set(d, 15)));
  } else {
    return hn::IfThenElse(hn::TestBit(bytes, hn::Set(d, kEntries / 2)),
                          entries_for<kEntries / 2>(table + kEntries / 2, bytes),
                          entries_for<kEntries / 2>(table, bytes));
  }
}

// With no `out`, it adds to `sum` instead. Returns how many bytes it has taken.
template <int kEntries>
size_t look_up_vectors(const ByteTable& table, Bytes in, uint8_t* out, int64_t& sum) {
  const Octets d;
  const hn::Repartition<uint64_t, Octets> wide;
  alignas(16) const ByteTable aligned = table;
  auto sums = hn::Zero(wide);
  size_t at = 0;
  for (; at + hn::Lanes(d) <= in.size(); at += hn::Lanes(d)) {
    const auto found = entries_for<kEntries>(aligned.data(), hn::LoadU(d, &in[at]));
    if (out != nullptr) {
      hn::StoreU(found, d, out + at);
    } else {
      sums = hn::Add(sums, hn::SumsOf8(found));
    }
  }
  sum += static_cast<int64_t>(hn::GetLane(hn::SumOfLanes(wide, sums)));
  return at;
}

#else

template <int kEntries>
size_t look_up_vectors(const ByteTable&, Bytes, uint8_t*, int64_t&) {
  return 0;
}

#endif

}  // namespace

int64_t look_up(const ByteTable& table, int64_t bits, Bytes in, uint8_t* out) {
  int64_t sum = 0;
  size_t at = (bits <= 4 ? look_up_vectors<16> : look_up_vectors<256>)(table, in, out, sum);
  for (; at < in.size(); ++at) {
    sum += table[in[at]];
    if (out != nullptr) out[at] = table[in[at]];
  }
  return sum;
}

}  // namespace tensorctl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl {

void look_up_bytes(const ByteTable& table, int64_t bits, Bytes in, uint8_t* out) {
  TENSORCTL_DISPATCH(look_up)(table, bits, in, out);
}

int64_t sum_looked_up(const ByteTable& table, int64_t bits, Bytes in) {
  return TENSORCTL_DISPATCH(look_up)(table, bits, in, nullptr);
}

}  // namespace tensorctl
#endif
