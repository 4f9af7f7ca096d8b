// A plain loop, which the compiler vectorises for each Highway target.
#include "kernels/bins.h"

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/bins.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorctl::HWY_NAMESPACE {
namespace {

template <typename T>
void bins_as(const uint8_t* HWY_RESTRICT in, int64_t count, BinScale scale,
             int32_t* HWY_RESTRICT bins) {
  // Places are in fixed point, in steps of the margin.
  constexpr int32_t kLastStep = (1 << BinScale::kMarginBits) - 1;
  const int32_t unsure = scale.bins;
  const double end = scale.bins < BinScale::kMostBins ? scale.bins << BinScale::kMarginBits : 0;
  scale.bins_per_unit *= kLastStep + 1;
  for (int64_t i = 0; i < count; ++i) {
    const double place = scale.place_of(load<T>(in + i * sizeof(T)));
    const double above = place > 0 ? place : 0;  // which a NaN is not
    const auto steps = static_cast<int32_t>(above < end ? above : end);
    bins[i] = ((steps + 1) & kLastStep) > 1 ? steps >> BinScale::kMarginBits : unsure;
  }
}

}  // namespace

void bins_of(Reals values, const BinScale& scale, int32_t* bins) {
  (values.is_double ? bins_as<double> : bins_as<float>)(values.data, values.count, scale, bins);
}

}  // namespace tensorctl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl {

void find_bins(Reals values, const BinScale& scale, int32_t* bins) {
  TENSORCTL_DISPATCH(bins_of)(values, scale, bins);
}

}  // namespace tensorctl
#endif
