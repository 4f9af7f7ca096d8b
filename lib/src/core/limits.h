// The documented limits, which readers and writers share.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tensorctl {

inline constexpr std::size_t kMaxRank = 26;  // a letter an axis
inline constexpr std::size_t kMaxPhysicalRank = 64;
inline constexpr std::int64_t kMaxHeaderBytes = 100'000'000;
inline constexpr std::size_t kMaxTensors = 500'000;
inline constexpr std::size_t kMaxNameBytes = 4096;
inline constexpr std::size_t kMaxNesting = 256;

void check_tensor_count(std::size_t count);
void check_header_size(std::uint64_t bytes);

}  // namespace tensorctl
