#include "kernels/dispatch.h"

namespace tensorctl {

int64_t supported_targets() {
  int64_t targets = HWY_ENABLED_BASELINE;
#if HWY_ARCH_X86_64
  __builtin_cpu_init();  // a caller's static initialiser may come before the runtime's
  if (__builtin_cpu_supports("aes") && __builtin_cpu_supports("pclmul")) {
    if (__builtin_cpu_supports("x86-64-v2")) targets |= HWY_SSE4;
    if (__builtin_cpu_supports("x86-64-v3")) targets |= HWY_AVX2;
    if (__builtin_cpu_supports("x86-64-v4")) targets |= HWY_AVX3;
  }
#endif
  return targets & HWY_TARGETS;
}

hwy::ChosenTarget& chosen_target() {
  static hwy::ChosenTarget chosen;
  if (!chosen.IsInitialized()) chosen.Update(supported_targets());
  return chosen;
}

}  // namespace tensorctl
