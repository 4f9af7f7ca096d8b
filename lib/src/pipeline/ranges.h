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

// Each part has `rows` rows, at least one, and the result has those of all the parts side by side.
PayloadPtr side_by_side(std::vector<PayloadPtr> parts, int64_t rows);

// For bytes that cost something even to find. `find` runs at the start of each pass, and must give
// `size` bytes.
PayloadPtr deferred(int64_t size, std::string description,
                    std::function<PayloadPtr(const Context&)> find);

}  // namespace tensorctl
