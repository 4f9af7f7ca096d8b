// Sums and decoded blocks are the same on every SIMD target.
#include <algorithm>
#include <cmath>
#include <set>

#include "kernels/ggml.h"
#include "kernels/sums.h"
#include "support/checks.h"
#include "unit/targets.h"

namespace tensorctl::test {
namespace {

std::vector<float> uneven_floats(size_t count, Random& random) {
  std::vector<float> values(count);
  for (float& value : values) {
    value = std::ldexp(static_cast<float>(random.between(-9999999, 9999999)),
                       static_cast<int>(random.between(-40, 0)));
  }
  return values;
}

Reals reals_of(const std::vector<float>& values) {
  return {reinterpret_cast<const uint8_t*>(values.data()), std::ssize(values)};
}

TEST_CASE("sums match a plain loop, and have the same bits on every target") {
  Random random(1);
  for (const size_t count : {1, 7, 8, 16, 17, 100, 2048}) {
    const std::vector<float> a = uneven_floats(count, random);
    const std::vector<float> b = uneven_floats(count, random);
    double squares = 0;
    double gap_squares = 0;
    int64_t beyond = 0;
    for (size_t i = 0; i < count; ++i) {
      const double gap = double{a[i]} - b[i];
      squares += std::pow(double{a[i]} - a[0], 2);
      gap_squares += gap * gap;
      beyond += std::fabs(gap) > 1 + 2 * std::fabs(double{b[i]}) ? 1 : 0;
    }
    std::set<std::vector<double>> results;
    on_every_target([&] {
      const Moments m = moments_of(reals_of(a));
      const PairSums p = pair_sums_of(reals_of(a), reals_of(b), 1, 2);
      CHECK(m.min == *std::min_element(a.begin(), a.end()));
      CHECK(m.max == *std::max_element(a.begin(), a.end()));
      CHECK(m.squares == doctest::Approx(squares).epsilon(1e-12));
      CHECK(p.gap_squares == doctest::Approx(gap_squares).epsilon(1e-12));
      CHECK(p.beyond == beyond);
      results.insert(
          {m.sum, m.squares, p.largest_gap, p.gap_squares, p.products, p.a_squares, p.b_squares});
    });
    CHECK(results.size() == 1);
  }
}

TEST_CASE("a q4_0 block, worked by hand") {
  std::string block = u16({0x3800}) + std::string(16, '\x88');  // a step of 0.5
  block[3] = '\xf1';
  std::vector<float> expected(32, 0);
  expected[1] = -3.5;
  expected[17] = 3.5;
  CHECK(data_of(dequantize(tensor_of("q4_0", {32}, block))) == f32(expected));
}

}  // namespace
}  // namespace tensorctl::test
