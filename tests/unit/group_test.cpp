// Grouping by device and dtype, through the library.
#include "support/checks.h"

namespace tensorctl::test {
namespace {

Tensor on(const char* device, const char* dtype) {
  return {.dtype = parse_dtype(dtype), .device = parse_device(device)};
}

TEST_CASE("lists are split as the first one is") {
  const TensorList first = {on("cuda:0", "half"), on("cuda:1", "f16"), on("CUDA:0", "float16")};
  const TensorList steps = {on("cpu", "f32"), on("cuda:1", "bf16"), std::nullopt};
  const std::vector<TensorGroup> groups = group_by_device_and_dtype({first, {}, steps});
  REQUIRE(groups.size() == 2);
  CHECK(to_string(groups[0].device) == "cuda:0");
  CHECK(groups[0].indices == std::vector<size_t>{0, 2});
  CHECK(groups[1].indices == std::vector<size_t>{1});
  CHECK(groups[0].lists[1].empty());
  REQUIRE(groups[0].lists[2].size() == 2);
  CHECK(groups[0].lists[2][0].value().dtype.name() == "float32");
  CHECK_FALSE(groups[0].lists[2][1].has_value());
}

TEST_CASE("grouping errors give the position") {
  const auto refusal = [](const std::vector<TensorList>& lists) {
    return error_of([&] { group_by_device_and_dtype(lists); });
  };
  const Tensor half = on("cuda:0", "f16");
  check_contains(refusal({}), {"no lists"});
  check_contains(refusal({{}, {half}}), {"list 0 is empty"});
  check_contains(refusal({{half, std::nullopt}}), {"entry 1 of list 0"});
  check_contains(refusal({{half, half}, {}, {half}}), {"list 2 has 1"});
  for (const Tensor& bad :
       {on("cuda:1", "f16"), on("cuda:1", "f32"), on("cpu", "bf16"), on("cuda:0", "i32")}) {
    check_contains(refusal({{half, half}, {half, bad}}), {"entry 1 of list 1"});
  }
}

}  // namespace
}  // namespace tensorctl::test
