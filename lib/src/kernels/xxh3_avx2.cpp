// On x86-64 this file alone is built for AVX2. It includes no C++ header, whose inline functions
// could then stand in for those of other files.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace tensorctl {

void xxh3_add_with_avx2(void* state, const void* bytes, size_t size) {
  XXH3_128bits_update(static_cast<XXH3_state_t*>(state), bytes, size);
}

}  // namespace tensorctl
