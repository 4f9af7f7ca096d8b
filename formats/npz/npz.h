// NumPy's .npz: a zip archive of npy members.
#pragma once

#include "format.h"

namespace tensorctl {

// Its reader takes every zip archive, and passes a torch checkpoint on: only the directory at the
// end tells them apart.
extern const Format kNpzFormat;

}  // namespace tensorctl
