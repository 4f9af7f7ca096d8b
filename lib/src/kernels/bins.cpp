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
  const double end = scale.bins;
  for (int64_t i = 0; i < count; ++i) {
    const double place = scale.place_of(load<T>(in + i * sizeof(T)));
    const double above = place > 0 ? place : 0;  // which a NaN is not
    const double within = above < end ? above : end;
    const auto below_margin = static_cast<int32_t>(within + (1 - BinScale::kMargin)) - 1;
    const auto above_margin = static_cast<int32_t>(within + BinScale::kMargin);
    bins[i] = below_margin == above_margin ? above_margin : scale.bins;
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
