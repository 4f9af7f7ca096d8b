// The bits of a magnitude sort as its value does. One pass counts their high part, and one the low
// part within the bucket that holds the cut. A third finds the last of the equal entries to keep.
#include "model/merge/trimming.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "core/fail.h"
#include "ops/compute/fuse.h"
#include "ops/compute/generate.h"
#include "ops/compute/rearrange.h"
#include "pipeline/scan.h"

namespace tensorctl {
namespace {

constexpr int kLowBits = 18;
constexpr size_t kHighBuckets = size_t{1} << (31 - kLowBits);
constexpr uint32_t kInfinityBits = 0x7f800000;

using Counts = std::vector<int64_t>;

// The bucket, from the top down, that holds the entry number `wanted`, which then counts within it.
uint32_t bucket_of(const Counts& counts, int64_t& wanted) {
  size_t bucket = counts.size() - 1;
  for (; bucket > 0 && wanted > counts[bucket]; --bucket) wanted -= counts[bucket];
  return bucket;
}

Counts count_high(const PayloadPtr& magnitudes, const Context& context) {
  Counts counts(kHighBuckets);
  const auto process = [&](const Block& block, Workspace&) -> Commit {
    std::vector<uint32_t> own(kHighBuckets);
    for (size_t at = 0; at < block.bytes.size(); at += 4)
      ++own[load<uint32_t>(&block.bytes[at]) >> kLowBits & (kHighBuckets - 1)];
    return [&counts, own = std::move(own)] {
      for (size_t i = 0; i < kHighBuckets; ++i) counts[i] += own[i];
    };
  };
  scan(context, {.payload = magnitudes, .unit = 4, .process = process});
  return counts;
}

Counts count_low(const PayloadPtr& magnitudes, uint32_t high, const Context& context) {
  Counts counts(size_t{1} << kLowBits);
  const auto process = [&](const Block& block, Workspace&) -> Commit {
    size_t kept = 0;  // bytes, at the start of the block
    for (size_t at = 0; at < block.bytes.size(); at += 4) {
      const auto bits = load<uint32_t>(&block.bytes[at]);
      store(&block.bytes[kept], bits);
      kept += bits >> kLowBits == high ? 4 : 0;
    }
    return [&counts, bytes = block.bytes.first(kept)] {
      for (size_t at = 0; at < bytes.size(); at += 4)
        ++counts[load<uint32_t>(&bytes[at]) & (counts.size() - 1)];
    };
  };
  scan(context, {.payload = magnitudes, .unit = 4, .process = process});
  return counts;
}

// The position of the entry number `wanted` among those that have these bits.
int64_t position_of(const PayloadPtr& magnitudes, uint32_t bits, int64_t wanted,
                    const Context& context) {
  std::atomic<int64_t> position = -1;
  const auto process = [&](const Block& block, Workspace&) -> Commit {
    int64_t count = 0;
    for (size_t at = 0; at < block.bytes.size(); at += 4)
      count += load<uint32_t>(&block.bytes[at]) == bits ? 1 : 0;
    return [&, count, bytes = block.bytes, start = block.starts[0]] {
      if (count < wanted) {
        wanted -= count;
        return;
      }
      int64_t at = -4;
      while (wanted > 0) wanted -= load<uint32_t>(&bytes[at += 4]) == bits ? 1 : 0;
      position = (start + at) / 4;
    };
  };
  scan(context, {.payload = magnitudes,
                 .unit = 4,
                 .satisfied = [&] { return position >= 0; },
                 .process = process});
  return position;
}

}  // namespace

Term among_largest(const Term& values, double density, const Context& context) {
  if (density == 0 || density == 1) return literal(density == 1);
  const int64_t count = element_count(values->shape);
  int64_t wanted = std::max<int64_t>(1, static_cast<int64_t>(density * static_cast<double>(count)));
  const Term magnitude = elementwise(Op::kAbs, {in_lane(values, Lane::kFloat32)});
  const PayloadPtr magnitudes = computed(magnitude).payload;

  const Counts highs = count_high(magnitudes, context);
  if (std::any_of(highs.begin() + (kInfinityBits >> kLowBits), highs.end(),
                  [](int64_t n) { return n > 0; }))
    fail_not_finite();
  const uint32_t high = bucket_of(highs, wanted);
  const Counts lows = count_low(magnitudes, high, context);
  const uint32_t low = bucket_of(lows, wanted);
  const uint32_t bits = high << kLowBits | low;
  const Term cut = literal(double{std::bit_cast<float>(bits)});
  if (wanted == lows[low] || bits == 0) return elementwise(Op::kGreaterEqual, {magnitude, cut});

  const Term index =
      reshaped(arange(literal(int64_t{0}), literal(count), literal(int64_t{1})), values->shape);
  const Term last = literal(position_of(magnitudes, bits, wanted, context));
  return elementwise(Op::kWhere, {elementwise(Op::kLessEqual, {index, last}),
                                  elementwise(Op::kGreaterEqual, {magnitude, cut}),
                                  elementwise(Op::kGreater, {magnitude, cut})});
}

void fail_not_finite() {
  fail(ErrorKind::kBadInput,
       "a model has NaN or infinity here, which this method would spread or hide; if it is a "
       "mask, pass it through with `CastRules::keep`");
}

}  // namespace tensorctl
