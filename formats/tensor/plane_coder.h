// Compresses one plane in the way that suits it.
#pragma once

#include "pipeline/workspace.h"

namespace tensorctl {

// Writes a zstd frame that is shorter than the plane, or else the plane itself, to `out`, which has
// room for that. Returns the length. `level` is that of the search for matches.
int64_t encode_plane(Bytes plane, int level, uint8_t* out, Workspace& workspace);

}  // namespace tensorctl
