#include "gguf/byte_order.h"

#include <algorithm>
#include <array>

#include "ops/values/elements.h"
#include "pipeline/stage.h"

namespace tensorctl::gguf {
namespace {

// Where a block has its float16 scales, which lie side by side.
struct Scales {
  std::string_view dtype;
  size_t offset;
  size_t count;
};

// The types that hold nothing else but single bytes. The others have byte arrays that ggml reads
// as wider words, and nothing says how those lie in a big-endian file.
constexpr std::array<Scales, 15> kScales = {{
    {"q4_0", 0, 1},
    {"q4_1", 0, 2},
    {"q8_0", 0, 1},
    {"q2_k", 80, 2},
    {"q3_k", 108, 1},
    {"q4_k", 0, 2},
    {"q5_k", 0, 2},
    {"q6_k", 208, 1},
    {"iq2_s", 0, 1},
    {"iq3_s", 0, 1},
    {"iq4_nl", 0, 1},
    {"tq1_0", 52, 1},
    {"tq2_0", 64, 1},
    {"mxfp4", 0, 0},
    {"nvfp4", 0, 0},
}};

void swap_scales(const Scales& scales, size_t block_bytes, MutableBytes blocks) {
  for (size_t block = 0; block < blocks.size(); block += block_bytes) {
    uint8_t* first = &blocks[block + scales.offset];
    for (size_t i = 0; i < scales.count; ++i) std::swap(first[2 * i], first[2 * i + 1]);
  }
}

}  // namespace

PayloadPtr to_little_endian(PayloadPtr payload, const DType& dtype) {
  if (dtype.block() == 1) return from_big_endian(std::move(payload), dtype);
  const auto* scales = std::find_if(kScales.begin(), kScales.end(),
                                    [&](const Scales& row) { return row.dtype == dtype.name(); });
  if (scales == kScales.end()) return nullptr;
  if (scales->count == 0) return payload;
  const int64_t block_bytes = dtype.bits() / 8;
  const auto swap = [scales, block_bytes](MutableBytes blocks, int64_t) {
    swap_scales(*scales, block_bytes, blocks);
  };
  return in_place_stage(std::move(payload), "swap each block's scales to little-endian",
                        block_bytes, swap);
}

}  // namespace tensorctl::gguf
