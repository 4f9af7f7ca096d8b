// Loading and storing vectors at any address: file data is not aligned even to its elements.
// Include it after highway.h. The guard flips for each target, as Highway's own do.
#if defined(TENSORCTL_LANES_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORCTL_LANES_H
#undef TENSORCTL_LANES_H
#else
#define TENSORCTL_LANES_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>
#include <limits>

HWY_BEFORE_NAMESPACE();
namespace tensorctl::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Through bytes, not memcpy: GCC copies a 256-bit vector in halves, and reading those back whole
// stalls the CPU.
template <class D>
HWY_INLINE hn::Vec<D> load_lanes(D d, const uint8_t* from) {
#if HWY_TARGET == HWY_SCALAR
  hn::TFromD<D> lane;
  std::memcpy(&lane, from, sizeof lane);
  return hn::Set(d, lane);
#else
  return hn::BitCast(d, hn::LoadU(hn::Repartition<uint8_t, D>(), from));
#endif
}

template <class D>
HWY_INLINE void store_lanes(hn::Vec<D> v, D, uint8_t* to) {
#if HWY_TARGET == HWY_SCALAR
  const hn::TFromD<D> lane = hn::GetLane(v);
  std::memcpy(to, &lane, sizeof lane);
#else
  const hn::Repartition<uint8_t, D> bytes;
  hn::StoreU(hn::BitCast(bytes, v), bytes, to);
#endif
}

// CPUs differ in the NaN that arithmetic gives.
template <class D>
HWY_INLINE hn::Vec<D> with_plain_nan(D d, hn::Vec<D> v) {
  return hn::IfThenElse(hn::Eq(v, v), v,
                        hn::Set(d, std::numeric_limits<hn::TFromD<D>>::quiet_NaN()));
}

}  // namespace tensorctl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
