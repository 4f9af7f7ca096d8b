// Expressions through the library: every SIMD target, any threads, and parts of a result.
#include <set>

#include "ops/names/patterns.h"
#include "support/checks.h"
#include "unit/targets.h"

namespace tensorctl::test {
namespace {

Tensor evaluated(const std::string& text, const std::map<std::string, Tensor>& operands = {}) {
  return Expression(text).evaluate(operands);
}

TEST_CASE("operations by element and sums give one result on every target and any threads") {
  const std::map<std::string, Tensor> operands = {{"a", evaluated("randn(301, 499) * 9")},
                                                  {"b", evaluated("bfloat16(rand(499) + 0.5)")}};
  for (const char* text :
       {"a * b + a / b - 0.1", "where(a > b, round(a), floor(a) // b % 3)",
        "sqrt(abs(a)) * sign(a)", "int32(a) * 3 >> 1 & 255", "float64(sum(float64(a) * b, axis=0))",
        "std(float64(a), axis=1)", "argtopk(a * b, 7)"}) {
    INFO(std::string(text));
    std::set<std::string> results = {data_of(evaluated(text, operands), 5)};
    on_every_target([&] { results.insert(data_of(evaluated(text, operands), 1)); });
    CHECK(results.size() == 1);
  }
}

TEST_CASE("a matrix product equals the naive one on every target") {
  constexpr int64_t kRows = 7;
  constexpr int64_t kDepth = 131;
  constexpr int64_t kColumns = 69;
  Random random(1);
  std::vector<float> a(kRows * kDepth);
  std::vector<float> b(kDepth * kColumns);
  for (std::vector<float>* values : {&a, &b}) {
    for (float& value : *values) value = static_cast<float>(random.between(-9, 9));
  }
  std::vector<float> expected(kRows * kColumns);
  for (int64_t i = 0; i < std::ssize(expected); ++i) {
    for (int64_t k = 0; k < kDepth; ++k)
      expected[i] += a[i / kColumns * kDepth + k] * b[k * kColumns + i % kColumns];
  }
  const std::map<std::string, Tensor> operands = {
      {"a", tensor_of("float32", {kRows, kDepth}, f32(a))},
      {"b", tensor_of("float32", {kDepth, kColumns}, f32(b))}};
  on_every_target([&] {
    CHECK(data_of(evaluated("a @ b", operands)) == f32(expected));
    CHECK(data_of(evaluated("float32(float64(a) @ b)", operands)) == f32(expected));
  });
}

TEST_CASE("a slice of a result has the elements of the whole") {
  for (const char* text : {"randn(300, 700) * arange(700)", "sum(rand(300, 3, 700), axis=1)",
                           "pad(rand(298, 698), 1)", "rand(300, 2) @ rand(2, 700)"}) {
    const Tensor whole = evaluated(text);
    CHECK(data_of(repack(whole, {.slice = parse_slice("200:203")})) ==
          data_of(whole).substr(200 * 2800, 3 * 2800));
  }
}

TEST_CASE("packed and unusual dtypes go in") {
  const Tensor nibbles = tensor_of("int4", {4}, u8({0xf1, 0x87}));  // 1, -1, 7, -8
  CHECK(data_of(evaluated("int64(x * 2)", {{"x", nibbles}})) == i64({2, -2, 14, -16}));
  CHECK(data_of(evaluated("x[[3, 0]]", {{"x", nibbles}})) == u8({0x18}));
  CHECK(data_of(concatenate(std::vector(2, evaluated("x[:1]", {{"x", nibbles}})), 0)) ==
        u8({0x11}));
  CHECK(data_of(evaluated("sum(x)", {{"x", tensor_of("bool", {3}, u8({2, 0, 255}))}})) == i64({2}));
  const Tensor huge = tensor_of("uint64", {1}, i64({-1}));
  CHECK(data_of(evaluated("x / 1", {{"x", huge}})) == f32({0x1p64F}));
  check_contains(error_of([&] {
                   data_of(evaluated("x - 1", {{"x", huge}}));
                 }),
                 {"overflows int64"});
}

TEST_CASE("braces expand as in a shell") {
  using Names = std::vector<std::string>;
  CHECK(expand_braces("{q,k}.{1..2}") == Names{"q.1", "q.2", "k.1", "k.2"});
  CHECK(expand_braces("a{,b{c,d}}") == Names{"a", "abc", "abd"});
  CHECK(expand_braces("{10..08}") == Names{"10", "09", "08"});
  CHECK(expand_braces("{a}{{b,c}") == Names{"{a}{b", "{a}{c"});
  check_contains(error_of([] { expand_braces("{0..999}{0..999}"); }), {"limit"});
  CHECK(match_stars("*.e.*.w", "l.0.e.1.e.2.w") == Captures{"l.0", "1.e.2"});
  CHECK(!match_stars("a*a", "a"));
}

}  // namespace
}  // namespace tensorctl::test
