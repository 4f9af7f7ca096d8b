#include <algorithm>

#include "core/fail.h"
#include "pipeline/derived.h"
#include "pipeline/ranges.h"
#include "pipeline/stage.h"

namespace tensorctl {
namespace {

// A stage holds a row of its result at once.
constexpr int64_t kLongestInterleavedRow = 4 * kBlockBytes;
constexpr int64_t kMostRuns = 1'000'000;

PayloadPtr run_by_run(const std::vector<PayloadPtr>& parts, int64_t rows) {
  std::vector<PayloadPtr> runs;
  for (int64_t row = 0; row < rows; ++row) {
    for (const PayloadPtr& part : parts) {
      const int64_t width = part->size() / rows;
      runs.push_back(subrange(part, {row * width, width}));
    }
  }
  return piecewise(std::move(runs));
}

PayloadPtr with_long_rows(const std::vector<PayloadPtr>& parts, int64_t rows, int64_t size,
                          std::string description) {
  if (rows > kMostRuns / std::ssize(parts))
    fail(ErrorKind::kLimit, "its pieces make more runs than the limit of {}", kMostRuns);
  return derived(parts, size, std::move(description), [parts, rows](const Context& context) {
    std::vector<PayloadPtr> stored;
    for (const PayloadPtr& part : parts) {
      // Runs are parts of a payload, which no checksum covers.
      if (part->can_map()) verify(context, part);
      stored.push_back(at_rest(context, part));
    }
    return run_by_run(stored, rows);
  });
}

}  // namespace

PayloadPtr side_by_side(std::vector<PayloadPtr> parts, int64_t rows) {
  std::erase_if(parts, [](const PayloadPtr& part) { return part->size() == 0; });
  if (rows == 1 || parts.size() < 2) return piecewise(std::move(parts));
  std::vector<int64_t> widths;
  std::vector<StageInput> inputs;
  int64_t row_bytes = 0;
  for (const PayloadPtr& part : parts) {
    inputs.push_back({part, widths.emplace_back(part->size() / rows)});
    row_bytes += widths.back();
  }
  std::string description = fmt::format("put the rows of {} pieces side by side", parts.size());
  if (row_bytes > kLongestInterleavedRow)
    return with_long_rows(parts, rows, rows * row_bytes, std::move(description));
  const auto interleave = [widths](std::span<const Bytes> in, MutableBytes out, int64_t) {
    for (int64_t row = 0; !out.empty(); ++row) {
      for (size_t i = 0; i < in.size(); ++i) {
        std::memcpy(out.data(), &in[i][row * widths[i]], widths[i]);
        out = out.subspan(widths[i]);
      }
    }
  };
  return staged(std::move(inputs), {.description = std::move(description),
                                    .size = rows * row_bytes,
                                    .out_unit = row_bytes,
                                    .start = stateless(interleave)});
}

}  // namespace tensorctl
