// Sizes of shards, as people write them.
#include <algorithm>
#include <limits>

#include "core/fail.h"
#include "core/strings.h"
#include "tensorctl/files.h"

namespace tensorctl {
namespace {

std::optional<int64_t> bytes_in_unit(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgt").find(unit[0]);
  if (power == unit.npos || (unit.substr(1) != "b" && unit.substr(1) != "ib")) return {};
  int64_t bytes = 1;
  for (size_t i = 0; i <= power; ++i) bytes *= unit[1] == 'i' ? 1024 : 1000;
  return bytes;
}

// In integers, because 4.1 * 1e9 is not 4,100,000,000 in floating point.
std::optional<int64_t> scaled(std::string_view number, int64_t unit) {
  const size_t point = std::min(number.find('.'), number.size());
  const std::optional<int64_t> whole = point == 0 ? 0 : parse_integer(number.substr(0, point));
  if (!whole || *whole >= std::numeric_limits<int64_t>::max() / unit) return {};
  int64_t fraction = 0;
  for (size_t i = number.size(); i > point + 1; --i) {
    if (!is_digit(number[i - 1])) return {};
    fraction = (fraction + (number[i - 1] - '0') * unit) / 10;
  }
  return *whole * unit + fraction;
}

}  // namespace

int64_t parse_size(std::string_view text) {
  const std::string_view typed = trim(text);
  const size_t end = std::min(typed.find_first_not_of("0123456789."), typed.size());
  const std::optional<int64_t> unit = bytes_in_unit(lower_case(trim(typed.substr(end))));
  int64_t bytes = unit ? scaled(typed.substr(0, end), *unit).value_or(0) : 0;
  if (lower_case(typed).starts_with("0x")) {
    const char* last = typed.data() + typed.size();
    if (std::from_chars(typed.data() + 2, last, bytes, 16).ptr != last) bytes = 0;
  }
  if (bytes < 1) {
    fail(ErrorKind::kUsage,
         "{} is not a size from 1 byte to 2^63; write 5GB, 500MB, 2GiB or a number of bytes",
         quote(text));
  }
  return bytes;
}

}  // namespace tensorctl
