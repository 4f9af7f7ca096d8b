// Bounds and conditions, through the library.
#include "support/checks.h"

namespace tensorctl::test {
namespace {

Tensor sparse_tensor(const DType& dtype, const Shape& shape, Random& random) {
  std::string data = random.bytes((element_count(shape) * dtype.bits() + 7) / 8);
  const auto zeros = random.pick<std::int64_t>({0, 5, 9, 10});
  for (char& byte : data) byte = random.between(1, 10) <= zeros ? '\0' : byte;
  return tensor_of(dtype.name(), shape, data);
}

void check_within(const std::vector<Tensor>& results, const std::vector<Bound>& bounds) {
  REQUIRE(results.size() == bounds.size());
  for (size_t i = 0; i < results.size(); ++i) {
    CHECK(bounds[i].shape.admits(results[i].shape));
    CHECK(bounds[i].dtype == results[i].dtype);
    CHECK(std::ssize(data_of(results[i])) == results[i].nbytes());
  }
}

TEST_CASE("every real result lies within its bound") {
  Random random(1);
  const std::vector<DType> dtypes = dtypes_with_values();
  for (int trial = 0; trial < 600; ++trial) {
    Shape shape(random.between(0, 4));
    for (std::int64_t& extent : shape) extent = random.between(0, 5);
    const Tensor tensor = sparse_tensor(random.pick(dtypes), shape, random);
    INFO(tensor.dtype.name(), " ", to_string(shape));
    NonzeroOptions options{.as_tuple = random.between(0, 1) == 0};
    if (random.between(0, 2) == 0) options.limit = random.between(0, 9);
    if (random.between(0, 2) == 0) options.size = random.between(0, 9);
    check_within(nonzero({&tensor, 1}, options), nonzero_bound(tensor, options));
    if (tensor.dtype.kind() != DTypeKind::kComplex) {
      check_within(unique(tensor, true), unique_bound(tensor, true));
    }
    for (std::int64_t& extent : shape) {
      extent = extent == 1 ? 3 : random.pick<std::int64_t>({1, extent});
    }
    const Tensor mask = sparse_tensor(parse_dtype("bool"), shape, random);
    check_within({masked_select(tensor, mask)}, {masked_select_bound(tensor, mask)});
  }
}

TEST_CASE("a bound admits only what it should") {
  const BoundedShape bound =
      nonzero_bound({.dtype = parse_dtype("q8_0"), .shape = {2, 32}})[0].shape;
  CHECK(bound.extents == Shape{64, 2});
  CHECK(bound.admits({0, 2}));
  CHECK(bound.admits({64, 2}));
  CHECK_FALSE(bound.admits({65, 2}));
  CHECK_FALSE(bound.admits({1, 1}));
  CHECK_FALSE(bound.admits({1}));
}

std::string where(const Tensor& tensor, const char* condition) {
  return data_of(nonzero({&tensor, 1}, {.where = parse_condition(condition)})[0]);
}

TEST_CASE("integers compare exactly, and thresholds round to a float's dtype") {
  const std::int64_t big = std::int64_t{1} << 60;
  const Tensor integers = tensor_of("i64", {3}, i64({big, big + 1, INT64_MIN}));
  CHECK(where(integers, "==1152921504606846977") == i64({1}));
  CHECK(where(integers, "abs>9223372036854775807") == i64({2}));
  CHECK(where(tensor_of("u64", {2}, i64({-1, -2})), "> 18446744073709551614") == i64({0}));
  CHECK(where(tensor_of("bf16", {1}, u16({0x3dcd})), "==0.1") == i64({0}));
  CHECK(where(tensor_of("e4m3fn", {2}, u8({0x7e, 0x7f})), "<1000") == i64({0}));
  for (const char* bad : {"", ">", "=1", ">x", "==nan", "abs"}) {
    check_contains(error_of([&] { parse_condition(bad); }), {"not a condition"});
  }
  check_contains(error_of([] { where(tensor_of("c32", {}, "abcd"), ">0"); }), {"no order", "abs>"});
}

}  // namespace
}  // namespace tensorctl::test
