#include "ops/compute/generate.h"

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/checked.h"
#include "ops/compute/fuse.h"
#include "ops/gather/broadcast.h"
#include "pipeline/derived.h"

namespace tensorctl {
namespace {

template <typename Element>
Term tabulated(Lane lane, const Shape& shape, std::string description, Element element) {
  Tensor result = array_of(dtype_of(lane), shape);
  const auto fill = [element](int64_t offset, MutableBytes out, Workspace&) {
    constexpr int64_t kWidth = sizeof(element(0));
    for (int64_t i = 0; i < std::ssize(out) / kWidth; ++i)
      store(&out[i * kWidth], element(offset / kWidth + i));
  };
  result.payload = generated(result.nbytes(), width_of(lane), std::move(description), fill);
  return term_of(result);
}

// The output at any position of Vigna's SplitMix64.
uint64_t split_mix(uint64_t seed, uint64_t position) {
  uint64_t bits = seed + (position + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace

Term filled(const Shape& shape, double value) {
  return term_of(broadcast_to(computed(in_lane(literal(value), Lane::kFloat32)), shape));
}

Term arange(const Term& start, const Term& stop, const Term& step) {
  if (constant_as(step, Lane::kBool) == 0) fail(ErrorKind::kUsage, "the step cannot be 0");
  if (!is_float(common_type(std::array{start, stop, step}).lane)) {
    const auto whole = [](const Term& t) {
      return static_cast<int64_t>(constant_as(t, Lane::kInt64));
    };
    const int64_t first = whole(start);
    const int64_t by = whole(step);
    const __int128_t count = (__int128_t{whole(stop)} - first + by + (by > 0 ? -1 : 1)) / by;
    if (count > std::numeric_limits<int64_t>::max()) fail_too_large();
    return tabulated(Lane::kInt64, {count < 0 ? 0 : static_cast<int64_t>(count)}, "count",
                     [=](int64_t i) { return static_cast<int64_t>(first + __int128_t{by} * i); });
  }
  const auto real = [](const Term& t) {
    return std::bit_cast<double>(constant_as(t, Lane::kFloat64));
  };
  const double first = real(start);
  const double by = real(step);
  const double count = std::ceil((real(stop) - first) / by);
  if (!(count < 0x1p62)) fail_too_large();
  return tabulated(
      Lane::kFloat32, {count < 0 ? 0 : static_cast<int64_t>(count)}, "count",
      [=](int64_t i) { return static_cast<float>(first + by * static_cast<double>(i)); });
}

Term random_values(const Shape& shape, Distribution distribution, uint64_t seed, uint64_t stream) {
  const uint64_t key = split_mix(split_mix(seed, 0), stream);
  return tabulated(Lane::kFloat32, shape, "draw random numbers", [=](int64_t i) {
    const uint64_t bits = split_mix(key, i);
    if (distribution == Distribution::kUniform) return static_cast<float>(bits >> 40) * 0x1p-24F;
    // Box and Muller's method, with 40 bits for the radius and 24 for the angle.
    const double radius =
        std::sqrt(-2 * std::log((static_cast<double>(bits >> 24) + 0.5) * 0x1p-40));
    const double angle = static_cast<double>(bits & 0xffffff) * 0x1p-23 * std::numbers::pi;
    return static_cast<float>(radius * std::cos(angle));
  });
}

}  // namespace tensorctl
