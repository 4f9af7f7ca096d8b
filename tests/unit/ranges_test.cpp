// Ranges of payloads: they give the right bytes, and cost what the range costs.
#include "pipeline/ranges.h"

#include "pipeline/scan.h"
#include "pipeline/stage.h"
#include "support/sandbox.h"
#include "unit/counting_store.h"

namespace tensorctl::test {
namespace {

std::string read_in_blocks(const PayloadPtr& payload, int64_t block) {
  std::string all;
  const auto append = [&](const Block& piece, Workspace&) -> Commit {
    return [&all, bytes = piece.bytes] { all += text_of(bytes); };
  };
  scan({.threads = 3}, Job{.payload = payload, .max_block = block, .process = append});
  return all;
}

// Adds its position to each byte, and checks that it is cut only between units.
PayloadPtr numbered(const std::string& bytes, int64_t unit) {
  return in_place_stage(memory_payload(bytes), "number", unit,
                        [unit](MutableBytes out, int64_t at) {
                          if (at % unit != 0) throw std::logic_error("a cut within a unit");
                          for (uint8_t& byte : out) byte += static_cast<uint8_t>(at++);
                        });
}

TEST_CASE("windows, parts and pieces can be cut anywhere") {
  Random random(11);
  for (int round = 0; round < 300; ++round) {
    std::vector<PayloadPtr> pieces;
    std::string expected;
    for (int64_t count = random.between(1, 4); count > 0; --count) {
      std::string bytes = random.bytes(random.between(0, 90));
      const PayloadPtr whole = numbered(bytes, random.between(1, 17));
      for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(bytes[i] + i);
      const int64_t first = random.between(0, whole->size());
      const Range range{first, random.between(0, whole->size() - first)};
      pieces.push_back(round % 2 == 0 ? window(whole, range) : subrange(whole, range));
      expected += bytes.substr(range.offset, range.size);
    }
    const PayloadPtr joined = piecewise(pieces);
    CHECK(read_in_blocks(joined, random.between(1, 60)) == expected);
    const int64_t skipped = random.between(0, joined->size());
    CHECK(read_in_blocks(subrange(joined, {skipped, joined->size() - skipped}),
                         random.between(1, 60)) == expected.substr(skipped));
  }
}

struct Axis {
  int64_t first, count, step;
};

Axis random_axis(Random& random, int64_t extent) {
  const int64_t first = random.between(0, extent - 1);
  const auto step = random.pick<int64_t>({1, 1, 2, 7, 61, -1, -3, -50});
  const int64_t most = step > 0 ? (extent - 1 - first) / step + 1 : first / -step + 1;
  return {first, random.pick<int64_t>({1, most, most, random.between(1, most)}), step};
}

SliceTerm term_of(const Axis& axis) {
  const int64_t stop = axis.first + axis.count * axis.step;
  return {.start = axis.first,
          .stop = stop < 0 ? std::nullopt : std::optional(stop),
          .step = axis.step};
}

// Of a row-major array of bytes.
std::string naive_slice(const std::string& data, const Shape& shape,
                        const std::vector<Axis>& axes) {
  std::string picked;
  for (int64_t i = 0; i < axes[0].count; ++i) {
    for (int64_t j = 0; j < axes[1].count; ++j) {
      const int64_t row =
          (axes[0].first + i * axes[0].step) * shape[1] + axes[1].first + j * axes[1].step;
      for (int64_t k = 0; k < axes[2].count; ++k) {
        picked += data[row * shape[2] + axes[2].first + k * axes[2].step];
      }
    }
  }
  return picked;
}

TEST_CASE("any slice of any kind of source has the elements that indexing gives") {
  const Shape shape = {5, 131, 1201};
  std::string data = Random(5).bytes(element_count(shape));
  for (char& byte : data) byte &= 15;
  const Tensor plain = tensor_of("u8", shape, data);
  const Sandbox box;
  CountingStore store;
  const auto saved = [&](const Tensor& tensor, bool compress) {
    save(box.path("t.tensor"), {{tensor}}, {.force = true, .compress = compress});
    return box.read("t.tensor");
  };
  const auto stored = [&](const Tensor& tensor, bool compress) {
    return load(store.put("t", saved(tensor, compress))).tensors[0];
  };
  const Tensor blocked = repack(plain, {.to = Layout::from_tag("aCb8c")});
  const std::vector<Tensor> sources = {stored(plain, false),
                                       stored(plain, true),
                                       stored(blocked, true),
                                       stored(cast(plain, parse_dtype("uint4")), false),
                                       cast(plain, parse_dtype("uint4")),
                                       cast(stored(plain, true), parse_dtype("f32")),
                                       logical(blocked),
                                       logical(stored(blocked, false))};
  const std::string compressed = saved(plain, true);
  Random random(6);
  for (int round = 0; round < 40; ++round) {
    std::vector<Axis> axes;
    Slice slice;
    for (const int64_t extent : shape)
      slice.push_back(term_of(axes.emplace_back(random_axis(random, extent))));
    const std::string expected = naive_slice(data, shape, axes);
    const auto sliced = [&](const Tensor& source) {
      return data_of(cast(repack(source, {.slice = slice}), plain.dtype)) == expected;
    };
    for (const Tensor& source : sources) {
      INFO("round ", round, ", source ", &source - sources.data());
      CHECK(sliced(source));
    }
    const Pipe pipe(compressed);
    CHECK(sliced(Input(pipe.path()).next_part().value().tensors[0]));
  }
}

TEST_CASE("a slice of a dequantized tensor reads its own codes and scales") {
  constexpr int64_t kSide = 2048;
  std::vector<float> scales(kSide * kSide / 16);
  for (size_t i = 0; i < scales.size(); ++i) scales[i] = static_cast<float>(i);
  CountingStore store;
  const std::string twos(kSide * kSide, 0x40);
  const Bundle model = load(store.put(
      "m.safetensors", safetensors_file({{"w", "F8_E4M3", "[2048,2048]", twos},
                                         {"w_scale_inv", "F32", "[1024,256]", f32(scales)}})));
  const Tensor values = dequantize(model.tensors[0], std::span(model.tensors).subspan(1), [] {
    return Shape{2, 8};
  });
  const auto expected = [](int64_t row, int64_t column) {
    const int64_t block = row / 2 * 256 + column / 8;
    return static_cast<float>(2 * block);
  };
  store.take_bytes_read();
  CHECK(data_of(repack(values, {.slice = parse_slice("1001:1003,7:9")})) ==
        f32({expected(1001, 7), expected(1001, 8), expected(1002, 7), expected(1002, 8)}));
  CHECK(store.take_bytes_read() < 3 * kSide);
  CHECK(data_of(repack(values, {.slice = parse_slice("::1000,-1")})) ==
        f32({expected(0, 2047), expected(1000, 2047), expected(2000, 2047)}));
  CHECK(store.take_bytes_read() < 100);
}

TEST_CASE("a slice that has to read everything still verifies the checksum") {
  const Sandbox box;
  for (const int size : {100, 2'000'000}) {
    std::string file =
        tensor_file(R"("name":"t","dtype":"uint8","bits":8,"shape":[)" + std::to_string(size) +
                        R"(],"layout":"a","device":"cpu","nbytes":)" + std::to_string(size),
                    std::string(size, 'x'));
    file[file.rfind("xxxxxxxx")] = 'y';
    const Pipe pipe(file);
    const Tensor tensor =
        Input(size == 100 ? box.write("t", file) : pipe.path()).next_part().value().tensors[0];
    check_contains(error_of([&] { data_of(repack(tensor, {.slice = parse_slice("5:9")})); }),
                   {"checksum mismatch"});
  }
}

}  // namespace
}  // namespace tensorctl::test
