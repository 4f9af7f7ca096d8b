// Writing the padding of blocked layouts.
#pragma once

#include "core/geometry.h"
#include "pipeline/payload.h"

namespace tensorctl {

// The same payload with `element` in every padded place.
PayloadPtr fill_padding(PayloadPtr payload, Geometry geometry, Bytes element);

}  // namespace tensorctl
