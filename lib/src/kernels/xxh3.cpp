#include "kernels/xxh3.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <new>

#include "kernels/dispatch.h"

namespace tensorctl {

void xxh3_add_with_avx2(void* state, const void* bytes, size_t size);

Xxh3::Xxh3() : state_(XXH3_createState(), XXH3_freeState) {
  if (!state_) throw std::bad_alloc();
  XXH3_128bits_reset(static_cast<XXH3_state_t*>(state_.get()));
}

void Xxh3::add(Bytes bytes) {
  static const bool has_avx2 = (supported_targets() & HWY_AVX2) != 0;
  if (has_avx2) return xxh3_add_with_avx2(state_.get(), bytes.data(), bytes.size());
  XXH3_128bits_update(static_cast<XXH3_state_t*>(state_.get()), bytes.data(), bytes.size());
}

std::string Xxh3::digest() const {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical,
                           XXH3_128bits_digest(static_cast<XXH3_state_t*>(state_.get())));
  return std::string(text_of(canonical.digest));
}

}  // namespace tensorctl
