// Tensors that are put together from boxes of themselves.
#include "ops/gather/assemble.h"

#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

// Cuts the box of a [a,b,c] array of bytes at random, and copies each part out by hand.
void cut_boxes(const std::string& data, const Shape& whole, const Shape& begin, const Shape& end,
               int cuts, Random& random, std::vector<Chunk>& chunks) {
  if (cuts > 0) {
    const auto axis = static_cast<size_t>(random.between(0, 2));
    Shape lower_end = end;
    Shape upper_begin = begin;
    lower_end[axis] = upper_begin[axis] = random.between(begin[axis], end[axis]);
    cut_boxes(data, whole, upper_begin, end, cuts - 1, random, chunks);
    return cut_boxes(data, whole, begin, lower_end, cuts - 1, random, chunks);
  }
  std::string part;
  for (int64_t i = begin[0]; i < end[0]; ++i) {
    for (int64_t j = begin[1]; j < end[1]; ++j)
      part += data.substr((i * whole[1] + j) * whole[2] + begin[2], end[2] - begin[2]);
  }
  const Tensor tensor =
      tensor_of("u8", {end[0] - begin[0], end[1] - begin[1], end[2] - begin[2]}, part);
  chunks.push_back({begin, repack(tensor, {.to = Layout::from_order(random.permutation(3))})});
}

TEST_CASE("boxes of any cut, order and layout give the array that they were cut from") {
  Random random(14);
  for (int trial = 0; trial < 60; ++trial) {
    // The last have rows that are too long for one stage.
    const Shape shape =
        trial < 56 ? Shape{random.between(1, 9), random.between(1, 300), random.between(1, 700)}
                   : Shape{2, 3, 1'100'000};
    INFO(trial, " ", to_string(shape));
    const std::string data = random.bytes(element_count(shape));
    std::vector<Chunk> chunks;
    cut_boxes(data, shape, {0, 0, 0}, shape, trial % 4 + 1, random, chunks);
    const Tensor whole = assembled({.name = "w", .shape = shape}, chunks);
    CHECK((data_of(whole, trial % 3 + 1) == data));
    const size_t row = data.size() / shape[0];
    CHECK((data_of(repack(whole, {.slice = parse_slice("-1")})) == data.substr(data.size() - row)));
  }
}

}  // namespace
}  // namespace tensorctl::test
