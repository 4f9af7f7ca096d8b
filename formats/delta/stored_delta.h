// The entries of a .tensor file that are deltas.
#pragma once

#include "delta/chunk_coder.h"
#include "format.h"

namespace tensorctl {

inline constexpr int64_t kBaseDigestBytes = 16;
inline constexpr std::string_view kDeltaCheckKey = "delta_check";

struct StoredDelta {
  DeltaCodec codec;
  std::optional<std::string> base;  // the name of the tensor that it is against
  // The chunks, the base's digest and the checksum. In slots, unless the codec knows their size.
  PayloadPtr stored;
};

// The tensor is listed, and is unreadable until it is patched.
void take_delta(Tensor& tensor, Json entry, Reading& reading);
JsonObject delta_members(const StoredDelta& delta);

// Covers all that the header says of the model, since payloads' checksums do not.
int64_t delta_check(const Bundle& bundle);
void check_delta_header(Json header, const Bundle& bundle);

// `base` is null for an entry that has none.
Tensor patched(const Tensor& entry, const Tensor* base);

}  // namespace tensorctl
