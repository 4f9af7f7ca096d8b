// The interop tests hold the bytes of the CPU's best target to llama.cpp's and to naive formulas.
// Here every other target must give the same.
#include <cmath>

#include "core/dtype_table.h"
#include "ops/values/encode.h"
#include "ops/values/grouped.h"
#include "support/checks.h"
#include "unit/targets.h"

namespace tensorctl::test {
namespace {

void check_same_on_every_target(const Tensor& tensor) {
  const std::string best = data_of(tensor);
  on_every_target([&] { CHECK(bool(data_of(tensor) == best)); });
}

// Rows of many magnitudes, some with ties or of zeros alone. An odd count of blocks leaves lanes
// empty.
Tensor weights() {
  Random random(1);
  std::vector<float> values;
  for (int row = 0; row < 37; ++row) {
    const int64_t most = row % 4 == 0 ? row / 4 : 1'000'000;
    for (int i = 0; i < 256; ++i)
      values.push_back(std::ldexp(
          static_cast<float>(random.between(row % 3 == 0 ? 0 : -most, most)), -row - 10));
  }
  return tensor_of("f32", {37, 256}, f32(values));
}

TEST_CASE("quantizing gives the same bytes on every target") {
  for (const std::string& scheme : quantize_schemes()) {
    INFO(scheme);
    if (scheme[0] == 'q') check_same_on_every_target(encode_blocks(weights(), parse_dtype(scheme)));
  }
  for (const char* type : {"int8", "e4m3fn"}) {
    const ScaledCodes made = encode_scaled(weights(), parse_dtype(type), 5, 100, {});
    check_same_on_every_target(made.codes);
    check_same_on_every_target(made.scales);
  }
}

TEST_CASE("every block type is decoded, to the same values on every target") {
  for (const DTypeSummary& summary : list_dtypes()) {
    const DType& type = summary.dtype;
    if (type.kind() != DTypeKind::kBlockQuantized) continue;
    INFO(type.name());
    const Tensor values = with_values(
        tensor_of(type.name(), {9, type.block()}, Random(2).bytes(9 * type.bits() / 8)));
    CHECK(values.dtype.name() == "float32");
    check_same_on_every_target(values);
  }
}

TEST_CASE("codes of every width equal the formula on every target") {
  constexpr int64_t kColumns = 203;
  for (int bits = 1; bits <= 8; ++bits) {
    for (const int64_t group : {16, 32, 100}) {
      const int64_t row_bytes = (kColumns * bits + 7) / 8;
      const int64_t groups = (kColumns + group - 1) / group;
      const std::string codes = Random(3).bytes(2 * row_bytes);
      std::vector<float> expected;
      for (int64_t i = 0; i < 2 * kColumns; ++i) {
        int code = 0;
        for (int bit = 0; bit < bits; ++bit) {
          const int64_t at = i / kColumns * row_bytes * 8 + i % kColumns * bits + bit;
          code |= (codes[at / 8] >> at % 8 & 1) << bit;
        }
        const int64_t index = i / kColumns * groups + i % kColumns / group;
        expected.push_back(static_cast<float>((code - (3 + index)) * (1 + index)));
      }
      const auto factors = [&](int first) {
        return tensor_of("u8", {2 * groups}, counting(first, static_cast<int>(2 * groups)));
      };
      const GroupedCodes layer{.codes = tensor_of("u8", {2, row_bytes}, codes),
                               .shape = {2, kColumns},
                               .columns = kColumns,
                               .row_bytes = row_bytes,
                               .bits = bits,
                               .group = group,
                               .groups = groups,
                               .scales = factors(1),
                               .zeros = factors(3)};
      GroupedCodes reordered = layer;
      reordered.group_of_column =
          tensor_of("u8", {kColumns},
                    repeated(counting(0, static_cast<int>(groups)), kColumns).substr(0, kColumns));
      on_every_target([&] { CHECK(bool(data_of(grouped_values(layer)) == f32(expected))); });
      check_same_on_every_target(grouped_values(reordered));
    }
  }
}

}  // namespace
}  // namespace tensorctl::test
