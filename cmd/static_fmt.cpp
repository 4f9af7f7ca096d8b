// fmt's own functions, for a quick start: Debian has no static fmt, and the shared one would also
// load the C++ runtime. Anything that is not defined here still comes from the shared one. Using
// fmt as headers alone would do too, but that doubles the time of the build.
#ifdef TENSORCTL_QUICK_START
#include <fmt/format-inl.h>

namespace fmt::detail {

template thousands_sep_result<char> thousands_sep_impl<char>(locale_ref);
template char decimal_point_impl<char>(locale_ref);
template dragonbox::decimal_fp<float> dragonbox::to_decimal<float>(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal<double>(double) noexcept;

}  // namespace fmt::detail
#endif
