// The constants of the zip format that the reader and the writer share.
#pragma once

#include <cstdint>
#include <string_view>

namespace tensorctl::zip {

inline constexpr std::string_view kLocalHeader = "PK\3\4";
inline constexpr std::string_view kDataDescriptor = "PK\7\10";
inline constexpr std::string_view kCentralEntry = "PK\1\2";
inline constexpr std::string_view kEnd64 = "PK\6\6";
inline constexpr std::string_view kEnd64Locator = "PK\6\7";
inline constexpr std::string_view kEnd = "PK\5\6";

inline constexpr std::int64_t kLocalHeaderBytes = 30;
inline constexpr std::uint16_t kDeflated = 8;
inline constexpr std::uint16_t kExtra64 = 1;
// In a 32-bit field: the real value is in the zip64 extra field.
inline constexpr std::uint32_t kSee64 = 0xffffffff;

}  // namespace tensorctl::zip
