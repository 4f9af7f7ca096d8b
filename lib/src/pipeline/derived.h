// Payloads that are no block-for-block function of their sources: reductions, look-ups, products.
#pragma once

#include "pipeline/payload.h"

namespace tensorctl {

// `derive` runs at the start of each pass. It reads what it needs of `sources`, and gives `size`
// bytes. There are no parts, since each would cost all that work again.
PayloadPtr derived(std::vector<PayloadPtr> sources, int64_t size, std::string description,
                   std::function<PayloadPtr(const Context&)> derive);

// `generate` fills any range of whole units, and may read `mappings`.
PayloadPtr generated(int64_t size, int64_t unit, std::string description, Generate generate,
                     std::vector<Mapping> mappings = {});

// The payload if it can be read again, and otherwise a copy, which is made now.
PayloadPtr repeatable(const Context& context, const PayloadPtr& payload);

// The same, but it also copies a payload that is computed, so that no work is done twice.
PayloadPtr at_rest(const Context& context, const PayloadPtr& payload);

// Reads what it takes to compare any checksum, and throws if that fails.
void verify(const Context& context, const PayloadPtr& payload);

// Reads both, if they have one size.
bool same_bytes(const Context& context, const PayloadPtr& a, const PayloadPtr& b);

}  // namespace tensorctl
