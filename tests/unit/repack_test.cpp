// Repacks against a naive index formula that shares no code with the library.
#include <algorithm>
#include <cctype>
#include <cstring>

#include "pipeline/payload.h"
#include "support/sandbox.h"

namespace tensorctl::test {
namespace {

struct NaiveLayout {
  std::vector<int> order;
  std::vector<std::pair<int, int64_t>> blocks;  // axis and size

  Layout layout() const {
    std::string tag;
    for (const int axis : order) tag += static_cast<char>('a' + axis);
    for (const auto& [axis, size] : blocks) {
      tag += std::to_string(size) + static_cast<char>('a' + axis);
    }
    return Layout::from_tag(tag);
  }

  // Where the element at `index` is stored. `total` becomes the number of places.
  int64_t offset(const Shape& shape, Shape index, int64_t& total) const {
    Shape extents = shape;
    int64_t offset = 0;
    total = 1;
    for (size_t i = blocks.size(); i-- > 0;) {
      const auto [axis, size] = blocks[i];
      offset += index[axis] % size * total;
      total *= size;
      index[axis] /= size;
      extents[axis] = (extents[axis] + size - 1) / size;
    }
    for (size_t i = order.size(); i-- > 0;) {
      offset += index[order[i]] * total;
      total *= extents[order[i]];
    }
    return offset;
  }

  std::string blank(const Shape& shape, int64_t bits) const {
    int64_t total = 0;
    offset(shape, Shape(shape.size()), total);
    std::string zeros((total * bits + 7) / 8, '\0');
    return zeros;
  }
};

NaiveLayout random_layout(size_t rank, Random& random) {
  NaiveLayout layout{random.permutation(rank)};
  for (int64_t n = rank == 0 ? 0 : random.pick<int64_t>({0, 0, 1, 1, 2, 3}); n > 0; --n) {
    layout.blocks.emplace_back(random.next() % rank, random.pick<int64_t>({1, 2, 3, 4, 4, 5, 8}));
  }
  return layout;
}

void copy_element(const std::string& from, int64_t source, std::string& to, int64_t target,
                  int64_t bits) {
  if (bits % 8 == 0) {
    std::memcpy(&to[target * bits / 8], &from[source * bits / 8], bits / 8);
    return;
  }
  const int value = from[source * bits / 8] >> (source * bits % 8) & ((1 << bits) - 1);
  to[target * bits / 8] = static_cast<char>(to[target * bits / 8] | value << (target * bits % 8));
}

void for_each_index(const Shape& shape, const std::function<void(const Shape&)>& visit) {
  Shape index(shape.size());
  for (int64_t left = element_count(shape); left > 0; --left) {
    visit(index);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
    }
  }
}

DType dtype_of_width(int64_t bits) {
  return bits < 8 ? parse_dtype("uint" + std::to_string(bits)) : parse_dtype("blob", bits);
}

// Reads in small ranges, as a large tensor is, so that cuts fall everywhere.
std::string read_in_pieces(const Tensor& tensor, Random& random) {
  const Context context;
  const auto reader = tensor.payload->open(context);
  Workspace workspace;
  std::string data;
  do {
    const int64_t size = std::min(tensor.payload->size() - std::ssize(data),
                                  tensor.payload->access_pattern().unit * random.between(1, 200));
    data += text_of(reader->request({std::ssize(data), size}, workspace)());
    workspace.reset();
  } while (std::ssize(data) < tensor.payload->size());
  reader->finish();
  return data;
}

void check_random_repack(const Shape& shape, Random& random) {
  const size_t rank = shape.size();
  const auto bits = random.pick<int64_t>({2, 4, 8, 16, 32, 64, 128, 24, 96, 256});
  const NaiveLayout from = random_layout(rank, random);
  const NaiveLayout to = random_layout(rank, random);
  RepackOptions options{.permute = random.permutation(rank), .to = to.layout()};
  const bool sliced = random.between(0, 2) == 0;
  Shape counts = shape;
  options.slice.assign(rank, {.start = 0});
  for (size_t axis = 0; sliced && axis < rank; ++axis) {
    if (shape[axis] == 0) continue;
    const int64_t start = random.between(0, shape[axis] - 1);
    const auto step = random.pick<int64_t>({1, 1, 2, 3, 4, -1, -2});
    options.slice[axis] = {.start = start, .step = step};
    counts[axis] = (step > 0 ? shape[axis] - 1 - start : start) / std::abs(step) + 1;
  }
  Shape result_shape;
  for (const int axis : *options.permute) result_shape.push_back(counts[axis]);
  INFO(to_string(shape), " ", from.layout().tag(), " to ", to.layout().tag(), ", bits ", bits);

  // The source's padding holds noise, which must not show.
  const std::string source = random.bytes(from.blank(shape, bits).size());
  std::string clean_source = from.blank(shape, bits);
  std::string expected = to.blank(result_shape, bits);
  for_each_index(result_shape, [&](const Shape& index) {
    Shape original(rank);
    for (size_t i = 0; i < rank; ++i) {
      const SliceTerm& term = options.slice[options.permute->at(i)];
      original[options.permute->at(i)] = *term.start + index[i] * term.step;
    }
    int64_t total = 0;
    const int64_t offset = from.offset(shape, original, total);
    copy_element(source, offset, expected, to.offset(result_shape, index, total), bits);
    copy_element(source, offset, clean_source, offset, bits);
  });

  // Spare bits of a last byte are zero in a valid payload.
  std::string valid = source;
  if (!valid.empty() && bits < 8 && !sliced) valid.back() = clean_source.back();
  if (sliced && bits < 8) valid = clean_source;
  const Tensor tensor =
      make_tensor("t", dtype_of_width(bits), shape, std::as_bytes(std::span(valid)), from.layout());
  const Tensor result = repack(tensor, options);
  CHECK(result.shape == result_shape);
  CHECK(data_of(result, static_cast<int>(random.between(1, 5))) == expected);
  CHECK(read_in_pieces(result, random) == expected);
  if (sliced) return;
  std::vector<int> inverse(rank);
  for (size_t i = 0; i < rank; ++i) inverse[options.permute->at(i)] = static_cast<int>(i);
  CHECK(data_of(repack(result, {.permute = inverse, .to = from.layout()})) == clean_source);
}

TEST_CASE("random shapes, tags, slices and widths") {
  Random random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    Shape shape(random.between(0, 5));
    for (int64_t& extent : shape) {
      extent = random.between(0, 30) == 0 ? 0 : random.between(1, shape.size() < 3 ? 40 : 7);
    }
    check_random_repack(shape, random);
  }
}

TEST_CASE("random tensors of many blocks, on several threads") {
  Random random(2);
  for (int trial = 0; trial < 12; ++trial) {
    check_random_repack({random.between(2, 5), random.between(20, 50), random.between(500, 900)},
                        random);
  }
}

TEST_CASE("tall, thin matrices go by tiles, to a file and in order") {
  const Sandbox box;
  for (const int64_t columns : {19, 20}) {
    const int64_t rows = 450'000 + columns;
    const std::string data = Random(3).bytes(rows * columns);
    std::string expected(data.size(), '\0');
    const char* in = data.data();
    char* out = expected.data();
    for (int64_t i = 0; i < rows * columns; ++i) out[i % columns * rows + i / columns] = in[i];
    const Tensor transposed =
        repack(tensor_of("u8", {rows, columns}, data), {.to = Layout::from_tag("ba")});
    REQUIRE(transposed.payload->access_pattern().tiles > 1);
    CHECK(data_of(transposed, 3) == expected);

    // The checksum is put together from tiles, and checked in order.
    save(box.path("t.tensor"), {{cast(transposed, parse_dtype("u16"))}}, {.force = true});
    CHECK(data_of(cast(load(box.path("t.tensor")).tensors[0], parse_dtype("u8"))) == expected);
    // Packing takes tiles only if their runs are whole bytes.
    const CastOptions wrap{Overflow::kAllow};
    const Tensor nibbles = cast(transposed, parse_dtype("uint4"), wrap);
    CHECK((nibbles.payload->access_pattern().tiles > 0) == (rows % 2 == 0));
    CHECK(data_of(nibbles) ==
          data_of(cast(tensor_of("u8", {columns, rows}, expected), parse_dtype("uint4"), wrap)));
  }
}

TEST_CASE("tiles with padding, and a spool where order would be slow") {
  constexpr int64_t kRows = 1'700'001;
  const std::string data = Random(4).bytes(kRows * 24);
  const Tensor result = with_pad_value(
      repack(tensor_of("u8", {kRows, 24}, data), {.to = Layout::from_tag("bA16a")}), "9");
  REQUIRE(result.payload->access_pattern().slow_in_order);
  constexpr int64_t kPadded = kRows + 15;
  std::string expected(kPadded * 24, '\x09');
  const char* in = data.data();
  char* out = expected.data();
  for (int64_t i = 0; i < kRows * 24; ++i) out[i % 24 * kPadded + i / 24] = in[i];
  CHECK(data_of(result) == expected);
  std::int64_t count = 0;
  count_nonzero(std::vector{physical(result)}, {}, [&](const Tensor&, int64_t n) { count = n; });
  CHECK(count == std::ssize(expected) - std::count(expected.begin(), expected.end(), '\0'));
}

TEST_CASE("read_into needs room of exactly the tensor's size") {
  const Tensor tensor = repack(tensor_of("u8", {2, 3}, "abcdef"), {.to = Layout::from_tag("ba")});
  std::string room(7, '.');
  const auto bytes = std::as_writable_bytes(std::span(room));
  CHECK_THROWS_AS(read_into(tensor, bytes), Error);
  CHECK_THROWS_AS(read_into(tensor, bytes.first(5)), Error);
  CHECK(room == ".......");
  read_into(tensor, bytes.first(6));
  CHECK(room == "adbecf.");
}

TEST_CASE("a repack that moves nothing shares its payload") {
  const Tensor tensor = tensor_of("u8", {2, 1, 3}, counting(0, 6));
  CHECK(repack(tensor, {.to = Layout::from_tag("acb")}).payload == tensor.payload);
  CHECK(repack(tensor, {.to = Layout::from_tag("cba")}).payload != tensor.payload);
  CHECK(repack(tensor, {.to = Layout::from_tag("acb")}).payload.get() == tensor.payload.get());
}

}  // namespace
}  // namespace tensorctl::test
