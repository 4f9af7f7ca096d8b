// A plain loop, which the compiler vectorises for each Highway target.
#include "kernels/scales.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/scales.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorctl::HWY_NAMESPACE {

void scale_runs(MutableBytes values, int64_t run, Bytes scales, Bytes zeros) {
  for (size_t entry = 0; !values.empty(); entry += 8) {
    const auto scale = load<double>(&scales[entry]);
    const auto zero = static_cast<float>(zeros.empty() ? 0 : load<double>(&zeros[entry]));
    const int64_t size = std::min(4 * run, std::ssize(values));
    for (int64_t at = 0; at < size; at += 4) {
      const auto value = static_cast<float>((load<float>(&values[at]) - zero) * scale);
      store(&values[at], std::isnan(value) ? std::numeric_limits<float>::quiet_NaN() : value);
    }
    values = values.subspan(size);
  }
}

}  // namespace tensorctl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorctl {

void apply_scales(MutableBytes values, int64_t run, Bytes scales, Bytes zeros) {
  TENSORCTL_DISPATCH(scale_runs)(values, run, scales, zeros);
}

}  // namespace tensorctl
#endif
