// Pairing the tensors of two models that are too many for one batch.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

constexpr int kCount = 24'000;

// The tensor "wN" for each of the numbers, which holds N.
std::string write_shards(const Sandbox& box, const std::string& folder,
                         const std::vector<int>& numbers, size_t count) {
  for (size_t shard = 0; shard < count; ++shard) {
    std::vector<Stored> tensors;
    for (size_t i = shard * numbers.size() / count; i < (shard + 1) * numbers.size() / count; ++i)
      tensors.push_back({fmt::format("w{}", numbers[i]), "I64", "[]", i64({numbers[i]})});
    box.write(fmt::format("{}/model-{:05}-of-{:05}.safetensors", folder, shard + 1, count),
              safetensors_file(tensors));
  }
  return box.path(folder);
}

std::vector<int> numbers_from(int first) {
  std::vector<int> numbers(kCount);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

TEST_CASE("each pair comes once, however the shards are cut and ordered") {
  const Sandbox box;
  const std::string expected = write_shards(box, "b", numbers_from(1), 20);
  std::vector<int> numbers = numbers_from(0);
  for (const bool is_reversed : {false, true}) {
    if (is_reversed) std::ranges::reverse(numbers);
    std::vector<int> times_seen(kCount + 1);
    size_t largest_batch = 0;
    int wrong = 0;
    const auto visit = [&](const std::vector<TensorPair>& pairs) {
      largest_batch = std::max(largest_batch, pairs.size());
      for (const TensorPair& pair : pairs) {
        const int n = std::stoi(pair.name().substr(1));
        ++times_seen.at(n);
        const bool is_right = pair.actual.has_value() == (n < kCount) &&
                              (pair.expected ? pair.expected->name == pair.name() &&
                                                   pair.file_order + 1 == static_cast<size_t>(n)
                                             : n == 0 && pair.file_order >= kCount);
        if (!is_right) ++wrong;
      }
    };
    for_each_pair_batch({.paths = {write_shards(box, "a", numbers, 13), expected}}, {}, visit);
    CHECK(wrong == 0);
    CHECK(std::ranges::count(times_seen, 1) == kCount + 1);
    if (!is_reversed) CHECK(largest_batch < kCount * 3 / 4);
  }
}

TEST_CASE("a name that comes again in a later batch is refused") {
  const Sandbox box;
  std::vector<int> numbers = numbers_from(0);
  numbers.back() = 5;
  const std::string model = write_shards(box, "a", numbers, 20);
  check_contains(error_of([&] {
                   for_each_pair_batch({.paths = {model, model}}, {}, [](auto&) {});
                 }),
                 {"model-00020-of-00020", "'w5'", "must be unique"});
}

}  // namespace
}  // namespace tensorctl::test
