#include "fuzz/mutator.h"

#include <algorithm>
#include <cstdint>

#include "builders/data.h"
#include "builders/onnx.h"

namespace tensorctl::fuzz {
namespace {

// Zero, or within one of a power of two, or the negative of that.
std::int64_t edge_number(std::minstd_rand& random) {
  if (random() % 6 == 0) return 0;
  const unsigned power = random() % 2 == 0 ? 63 - random() % 6 : random() % 64;
  const std::uint64_t number = (std::uint64_t{1} << power) + random() % 3 - 1;
  return static_cast<std::int64_t>(random() % 6 == 0 ? 0 - number : number);
}

// A header keeps its length if it has the padding for that.
void put_decimal(std::string& input, size_t at, std::int64_t number) {
  constexpr const char* kDigits = "0123456789";
  const size_t size = input.size();
  const size_t first = std::min(input.find_first_of(kDigits, at), size);
  input.replace(first, input.find_first_not_of(kDigits, first) - first, std::to_string(number));
  if (input.size() <= size) return;
  const std::string padding(input.size() - size, ' ');
  if (const size_t spare = input.rfind(padding); spare != std::string::npos) {
    input.erase(spare, padding.size());
  }
}

}  // namespace

void put_edge_number(std::string& input, std::minstd_rand& random) {
  const size_t at = random() % (input.size() + 1);
  const std::int64_t number = edge_number(random);
  const std::string bytes = test::i64({number});
  switch (random() % 6) {
    case 0:
      input.replace(at, 8, bytes);
      break;
    case 1:
      input.replace(at, 4, bytes, 0, 4);
      break;
    case 2:
      input.replace(at, 1, test::onnx::varint(number));
      break;
    case 3:  // in a pickle, LONG1 for the next BININT1
      input.replace(std::min(input.find('K', at), input.size()), 2, "\x8a\x08" + bytes);
      break;
    default:
      put_decimal(input, at, number);
  }
}

}  // namespace tensorctl::fuzz
