// Payloads that are ranges of others.
#pragma once

#include "pipeline/payload.h"

namespace tensorctl {

// Payload::part where the source has it, and otherwise window().
PayloadPtr subrange(const PayloadPtr& source, Range range);

// Reads all of the source, so any checksum is verified, and keeps only `range`. The result can be
// cut anywhere, whatever the source's unit.
PayloadPtr window(PayloadPtr source, Range range);

// The pieces end to end. Each is opened only when the pass reaches it.
PayloadPtr piecewise(std::vector<PayloadPtr> pieces);

}  // namespace tensorctl
