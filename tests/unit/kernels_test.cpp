// Every kernel against its scalar reference, on every target that this CPU runs.
#include "kernels/dispatch.h"

#include <hwy/targets.h>

#include <set>
#include <utility>

#include "kernels/cast.h"
#include "kernels/nonzero.h"
#include "kernels/packing.h"
#include "kernels/planes.h"
#include "kernels/strided.h"
#include "support/checks.h"
#include "unit/targets.h"

namespace tensorctl::test {
namespace {

// A random code whose low bits are all zeros or all ones, give or take one: on or beside a tie of
// some narrower type, a power of two, or the end of a range.
uint64_t edgy_code(const DTypeRow& row, Random& random) {
  uint64_t code = random.next();
  if (row.kind == DTypeKind::kFloat && random.between(0, 3) > 0) {
    const int64_t spread =
        std::min<int64_t>(row.format.bias, random.pick<int64_t>({4, 20, 70, 160}));
    const uint64_t field = row.format.infinity_code();
    code = (code & ~field) |
           ((row.format.bias + random.between(-spread, spread + 1)) << row.format.mantissa_bits);
  } else if (row.kind != DTypeKind::kFloat) {
    code = static_cast<uint64_t>(static_cast<int64_t>(code) >> random.between(0, 63));
  }
  const uint64_t low = (uint64_t{1} << random.between(0, row.bits - 1)) - 1;
  return (code & ~low) + random.between(-1, 1);
}

// All the codes of a dtype of up to `exhaustive_bits`, else a sample. The first byte is spare, so
// that the data is not aligned.
std::string samples_of(const DType& dtype, int64_t exhaustive_bits, Random& random) {
  const DType part = part_of(dtype);
  const DTypeRow& row = part.row();
  std::string data = "x";
  const auto add = [&](uint64_t code) {
    data += i64({static_cast<int64_t>(code & row.mask())}).substr(0, row.width());
  };
  const bool all = dtype.bits() <= exhaustive_bits;
  const int64_t count =
      (all ? (int64_t{1} << std::max<int64_t>(row.bits, 8)) + 3 : 2501) * dtype.bits() / row.bits;
  for (int64_t i = 0; i < count; ++i) {
    const bool special = row.kind == DTypeKind::kFloat && random.between(0, 9) == 0;
    add(all       ? i
        : special ? random.pick<uint64_t>({0, 0, row.format.sign_bit(), row.format.infinity_code(),
                                           row.format.max_code(), row.mask()})
                  : edgy_code(row, random));
  }
  return data;
}

void check_cast(const DType& from, const DType& to, const std::string& samples) {
  const uint8_t* in = bytes_of(samples).data() + 1;
  const int64_t count = (std::ssize(samples) - 1) / from.row().width();
  for (const Overflow policy : {Overflow::kSaturate, Overflow::kAllow}) {
    INFO(from.name(), " to ", to.name(), ", policy ", static_cast<int>(policy));
    std::vector<uint8_t> expected(1 + count * to.row().width());
    const CastCounts counts = cast_reference(from, to, policy, in, expected.data() + 1, count);
    on_every_target([&] {
      std::vector<uint8_t> actual(expected.size());
      const CastCounts found = cast_elements(from, to, policy, in, actual.data() + 1, count);
      CHECK(actual == expected);
      CHECK(found.overflowed == counts.overflowed);
      CHECK(found.flushed == counts.flushed);
    });
  }
}

TEST_CASE("the targets found for this CPU are those that Highway's library finds") {
  const int64_t theirs = hwy::SupportedTargets() & HWY_TARGETS;
  const int64_t ours = supported_targets();
  CHECK((ours & ~theirs) == 0);
#if HWY_ARCH_X86_64
  CHECK((theirs & (HWY_SSE4 | HWY_AVX2 | HWY_AVX3) & ~ours) == 0);
#endif
}

TEST_CASE("the tests really switch targets") {
  std::set<std::string> names;
  on_every_target([&] { names.insert(simd_target()); });
  CHECK(names.size() == hwy::SupportedAndGeneratedTargets().size());
}

TEST_CASE("casts between every pair of dtypes") {
  Random random(1);
  for (const DType& from : dtypes_with_values()) {
    const std::string samples = samples_of(from, 8, random);
    for (const DType& to : dtypes_with_values()) {
      if (from != to) check_cast(from, to, samples);
    }
  }
}

TEST_CASE("casts of many bytes, which go by a table") {
  Random random(8);
  for (const char* name : {"bool", "i8", "int4", "e4m3fn", "e8m0"}) {
    const DType from = parse_dtype(name);
    std::string samples = random.bytes(40'001);
    for (char& byte : samples) byte = static_cast<char>(byte & from.row().mask());
    for (const char* to :
         {"u8", "uint2", "e5m2fnuz", "f16", "i32", "u32", "complex32", "u64", "f64"}) {
      check_cast(from, parse_dtype(to), samples);
    }
  }
}

TEST_CASE("casts of every 16-bit float to every other float, and to int32") {
  Random random(2);
  for (const DType& from : {parse_dtype("f16"), parse_dtype("bf16")}) {
    const std::string samples = samples_of(from, 16, random);
    for (const DType& to : dtypes_with_values()) {
      if (from != to && to.kind() == DTypeKind::kFloat) check_cast(from, to, samples);
    }
    check_cast(from, parse_dtype("i32"), samples);
  }
}

TEST_CASE("the nonzero scan") {
  Random random(3);
  for (const DType& dtype : dtypes_with_values()) {
    INFO(dtype.name());
    const std::string samples = samples_of(dtype, 16, random);
    const uint8_t* in = bytes_of(samples).data() + 1;
    for (const int64_t count : {int64_t{0}, int64_t{1}, int64_t{63}, int64_t{64},
                                (std::ssize(samples) - 1) / dtype.row().width()}) {
      std::vector<uint8_t> expected((count + 7) / 8);
      mark_nonzero_reference(dtype, in, count, expected.data());
      int64_t visited = 0;
      for_each_mark(expected, [&](int64_t i) { visited += expected[i / 8] >> (i % 8) & 1; });
      on_every_target([&] {
        std::vector<uint8_t> actual(expected.size(), 0xaa);
        mark_nonzero(dtype, in, count, actual.data());
        CHECK(actual == expected);
        CHECK(count_marks(actual) == visited);
      });
    }
  }
}

TEST_CASE("the scan for sets of codes") {
  Random random(6);
  constexpr int64_t kCount = 333;
  for (int trial = 0; trial < 200; ++trial) {
    const auto width = random.pick<int64_t>({1, 2, 4, 8});
    const uint64_t half = uint64_t{1} << (8 * width - 1);
    CodeSet set{.inverted = trial % 2 == 0};
    for (const size_t i : {0, 1}) {
      const uint64_t skipped = trial % 5 == 0 ? 0 : random.next() % half;
      set.runs.at(i) = {i * half + skipped,
                        trial % 5 == 0 ? i * half : random.next() % (half - skipped + 1)};
    }
    const std::string data = random.bytes(kCount * width);
    std::vector<uint8_t> expected((kCount + 7) / 8);
    for (int64_t i = 0; i < kCount; ++i) {
      uint64_t code = 0;
      std::memcpy(&code, &data[i * width], width);
      const CodeRun& run = set.runs.at(code / half);
      if ((code >= run.first && code - run.first < run.count) != set.inverted) {
        expected[i / 8] |= 1 << (i % 8);
      }
    }
    on_every_target([&] {
      std::vector<uint8_t> actual(expected.size());
      mark_codes(width, set, bytes_of(data).data(), kCount, actual.data());
      CHECK(actual == expected);
    });
  }
}

TEST_CASE("strided copies of every width") {
  Random random(4);
  for (int trial = 0; trial < 1500; ++trial) {
    const auto width = random.pick<int64_t>({1, 1, 2, 2, 4, 4, 8, 16, 3, 24, 100});
    const auto rank = static_cast<size_t>(random.between(1, trial % 8 == 0 ? 6 : 3));
    Loops loops(rank);
    for (Loop& loop : loops) {
      loop.count =
          rank > 3 ? random.pick<int64_t>({1, 2, 2, 3, 5, 19})
                   : random.pick<int64_t>({1, 2, 3, 4, 5, 8, 9, 16, 17, 33, rank < 3 ? 67 : 6,
                                           rank < 3 ? 290 : 7, &loop == loops.data() ? 200 : 15});
    }
    // Each side is dense in an order of its own, sometimes with gaps.
    const auto lay_out = [&](int64_t Loop::*side) {
      int64_t stride = width;
      for (const int axis : random.permutation(rank)) {
        loops[axis].*side = stride;
        stride *= loops[axis].count + (random.between(0, 5) == 0 ? 1 : 0);
      }
      return stride;
    };
    const int64_t shift = random.pick<int64_t>({0, 0, 1});
    const std::string source = random.bytes(shift + lay_out(&Loop::from));
    std::vector<uint8_t> expected(shift + lay_out(&Loop::to));
    const uint8_t* from = bytes_of(source).data() + shift;
    if (random.between(0, 7) == 0) {
      from += (loops[0].count - 1) * loops[0].from;
      loops[0].from *= -1;
    }
    copy_strided_reference(from, expected.data() + shift, loops, width);
    INFO("trial ", trial);
    on_every_target([&] {
      std::vector<uint8_t> actual(expected.size());
      copy_strided(from, actual.data() + shift, loops, width);
      CHECK(actual == expected);
    });
  }
}

TEST_CASE("strided copies of narrow elements, with short axes innermost, in several pieces") {
  Random random(5);
  for (int trial = 0; trial < 24; ++trial) {
    const int64_t width = 1 + trial % 2;
    Loops loops = {{random.between(150, 200)},
                   {random.between(60, 70)},
                   {random.between(2, 6)},
                   {random.pick<int64_t>({2, 3, 4, 15})}};
    int64_t size = width;
    for (const int axis : {3, trial % 4 < 2 ? 0 : 1, 2, trial % 4 < 2 ? 1 : 0})
      loops[axis].to = std::exchange(size, size * loops[axis].count);
    size = width;
    for (const int axis : {2, 1, trial % 3 == 0 ? 3 : 0, trial % 3 == 0 ? 0 : 3})
      loops[axis].from = std::exchange(size, size * loops[axis].count);
    const std::string source = random.bytes(size);
    std::vector<uint8_t> expected(size);
    copy_strided_reference(bytes_of(source).data(), expected.data(), loops, width);
    INFO("trial ", trial);
    on_every_target([&] {
      std::vector<uint8_t> actual(size);
      copy_strided(bytes_of(source).data(), actual.data(), loops, width);
      CHECK((actual == expected));
    });
  }
}

TEST_CASE("strided copies from packed elements") {
  Random random(9);
  for (int trial = 0; trial < 400; ++trial) {
    const auto bits = random.pick<int64_t>({2, 4});
    const bool is_large = trial % 40 == 0;
    Loops loops(is_large ? 4 : random.between(0, 4));
    int64_t count = 1;
    for (Loop& loop : loops) {
      loop.count = is_large ? random.between(28, 30) : random.pick<int64_t>({1, 2, 3, 7, 18});
      loop.to = std::exchange(count, count * loop.count);
    }
    // Steps go backward, skip, repeat and overlap, as those of slices and torch's views do.
    int64_t first = random.between(0, 5);
    int64_t end = first + 1;
    for (const int axis : random.permutation(loops.size())) {
      Loop& loop = loops[axis];
      loop.from = random.pick<int64_t>({0, 1, 2, 4, 5, -8, end, end, -end, end + 3});
      end += (loop.count - 1) * std::abs(loop.from);
      if (loop.from < 0) first -= (loop.count - 1) * loop.from;
    }
    const std::string source = random.bytes((end * bits + 7) / 8);
    std::vector<uint8_t> elements(end);
    for (int64_t i = 0; i < end; ++i) {
      elements[i] = bytes_of(source)[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
    }
    std::vector<uint8_t> expected(count);
    copy_strided_reference(&elements[first], expected.data(), loops, 1);
    std::vector<uint8_t> actual(count);
    std::vector<uint8_t> scratch;
    copy_unpacking(bits, bytes_of(source).data(), first, actual.data(), loops, [&](int64_t size) {
      scratch.resize(size);
      return scratch.data();
    });
    INFO("trial ", trial);
    CHECK(actual == expected);
    CHECK(std::ssize(scratch) <= 2 * count + 4);
  }
}

TEST_CASE("byte planes") {
  constexpr int64_t kCount = 1237;
  for (const int width : {1, 2, 4, 8}) {
    const std::string words = Random(7).bytes(kCount * width);
    for (const int rotate : {0, 1, 8 * width - 1}) {
      // Bit b of a word moves to bit b + rotate.
      std::vector<uint8_t> expected(words.size());
      for (int64_t i = 0; i < kCount; ++i) {
        for (int bit = 0; bit < 8 * width; ++bit) {
          const int moved = (bit + rotate) % (8 * width);
          expected[moved / 8 * kCount + i] |= (words[i * width + bit / 8] >> (bit % 8) & 1)
                                              << (moved % 8);
        }
      }
      on_every_target([&] {
        std::vector<uint8_t> actual(words.size());
        std::vector<uint8_t*> planes(width);
        for (int k = 0; k < width; ++k) planes[k] = &actual[k * kCount];
        split_planes(bytes_of(words).data(), kCount, rotate, planes);
        CHECK(actual == expected);
        std::string back(words.size(), '\0');
        join_planes(planes, kCount, rotate, mutable_bytes_of(back).data());
        CHECK(back == words);
      });
    }
  }
}

TEST_CASE("packing and byte swapping") {
  const std::string data = Random(5).bytes(1200);
  on_every_target([&] {
    for (const size_t bits : {2, 4}) {
      for (const size_t count : {0, 1, 3, 1024, 1025, 1027}) {
        std::vector<uint8_t> expected(count);
        std::vector<uint8_t> repacked((count * bits + 7) / 8);
        for (size_t i = 0; i < count; ++i) {
          expected[i] = bytes_of(data)[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
          repacked[i * bits / 8] |= expected[i] << (i * bits % 8);
        }
        std::vector<uint8_t> elements(count);
        unpack_bits(static_cast<int64_t>(bits), bytes_of(data), elements);
        CHECK(elements == expected);
        for (uint8_t& element : elements) element |= 0xf0;
        std::vector<uint8_t> actual(repacked.size());
        pack_bits(static_cast<int64_t>(bits), elements, actual);
        CHECK(actual == repacked);
      }
    }
    for (const int64_t width : {2, 4, 8, 12}) {
      std::string expected = data;
      for (auto at = expected.begin(); at != expected.end(); at += width) {
        std::reverse(at, at + width);
      }
      std::string actual = data;
      swap_bytes(width, mutable_bytes_of(actual));
      CHECK(actual == expected);
    }
  });
}

}  // namespace
}  // namespace tensorctl::test
