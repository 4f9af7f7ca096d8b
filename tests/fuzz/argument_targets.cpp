// The small languages of the command line.
#include <algorithm>
#include <cctype>
#include <map>

#include "builders/data.h"
#include "fuzz/memory_files.h"
#include "fuzz/targets.h"
#include "fuzz/trials.h"

namespace tensorctl::fuzz {
namespace {

using namespace test;

// A shape, a colon and a layout.
bool run_layout(const std::string& input) {
  const size_t colon = input.find(':');
  const std::string name = input.substr(colon + 1);
  accepts([&] {
    require(Layout::from_tag(Layout::from_tag(name).tag()) == Layout::from_tag(name),
            "a tag is canonical");
  });
  bool fits = false;
  accepts([&] {
    const LayoutName layout(name);
    const Shape shape = parse_shape(input.substr(0, colon));
    const std::optional<Layout> to = layout.for_rank(shape.size());
    require(!layout.ranks().empty(), "a layout says what it fits");
    if (!to) return;
    layout.texture_extents(shape);
    strides(shape, *to);
    if (element_count(physical_shape(shape, *to)) > 1 << 16) return;
    const std::string data = Random(1).bytes(element_count(shape));
    const Tensor packed = repack(tensor_of("u8", shape, data), {.to = to});
    require(data_of(logical(packed), 1) == data, "a repack can be undone");
    fits = true;
  });
  return fits;
}

Seeds layout_seeds() {
  return {"2,3,5,7:ABcd4b16a4b", "1x3x2x2:nChw8c", "[7]:texture-channels", "(4,4,1,1):OIhw2i2o",
          ":row-major"};
}

bool run_slice(const std::string& input) {
  static const Tensor plain = tensor_of("u8", {2, 3, 4, 5}, counting(0, 120));
  static const Tensor blocked = repack(plain, {.to = Layout::from_tag("aDcB2b3d")});
  static const Tensor quantized = tensor_of("q8_0", {2, 64}, std::string(136, '\1'));
  Slice slice;
  if (!accepts([&] { slice = parse_slice(input); })) return false;
  accepts([&] { data_of(with_values(quantized, slice), 1); });
  accepts([&] { data_of(repack(tensor_of("int4", {3, 0}, ""), {.slice = slice}), 1); });
  return accepts([&] {
    const Tensor cut = repack(plain, {.slice = slice});
    require(cut.shape == sliced_shape(plain.shape, slice), "a slice has the shape foretold");
    require(data_of(cut, 1) == data_of(repack(blocked, {.slice = slice}), 1),
            "a slice does not depend on the layout");
  });
}

Seeds slice_seeds() { return {"0,:,2:10:2", "...,::-1", "[None,-1, 1:]"}; }

bool run_where(const std::string& input) {
  static const std::vector<Tensor> tensors = [] {
    std::vector<Tensor> all;
    for (const DTypeSummary& summary : list_dtypes()) {
      if (!summary.dtype.has_values()) continue;
      all.push_back(tensor_of(summary.dtype.name(), {8}, Random(2).bytes(summary.dtype.bits())));
    }
    return all;
  }();
  NonzeroOptions options;
  if (!accepts([&] { options.where = parse_condition(input); })) return false;
  bool counted = false;
  for (const Tensor& tensor : tensors) {
    const auto on_count = [](const Tensor&, std::int64_t count) {
      require(count >= 0 && count <= 8, "a count is within its bound");
    };
    counted |= accepts([&] { count_nonzero({&tensor, 1}, options, on_count, kOneThread); });
  }
  return counted;
}

Seeds where_seeds() {
  return {"nan", "nonfinite", ">0.5", "abs>=6e4", "==0", "!= -18446744073709551615"};
}

bool run_expression(const std::string& input) {
  static const std::map<std::string, Tensor> operands = {
      {"x", tensor_of("bfloat16", {2, 3, 4}, Random(3).bytes(48))},
      {"i", tensor_of("int4", {4}, "\x01\xf0")},
      {"e", tensor_of("float64", {0, 4}, "")}};
  return accepts([&] {
    const Tensor result = Expression(input).evaluate(operands, {.cast = {Overflow::kSaturate}});
    // A long number may ask for any amount of work.
    const auto is_long_number = [](unsigned char a, unsigned char b) {
      return std::isdigit(a) != 0 && std::isalnum(b) != 0;
    };
    if (std::ranges::adjacent_find(input, is_long_number) != input.end() ||
        result.nbytes() > 1 << 20)
      return;
    require(std::ssize(read_bytes(result, kOneThread)) == result.nbytes(), "a result has its size");
  });
}

Seeds expression_seeds() {
  return {"(x / 5 - [0.4,0.5,1,2]) ** 2 // -x.T[..., None, 0][0]",
          "argtopk(softmax(x[:, i]), 2, axis=1) << 1 & ~i[0]",
          "where(isnan(x), 0, clip(x, max=3))[0] @ float32(i)",
          "pad(reshape(x, 6, -1) @ flip(e, axis=0).T, [[0,1],[2,2]], value=inf)",
          "std(randn(2, 3) * arange(1, 7, 2), axis=(0, -1), keepdims=True)"};
}

bool run_pieces(const std::string& input) {
  static const std::string path =
      memory_file("pieces.safetensors", safetensors_file({{"l.0.q", "U8", "[2]", "ab"},
                                                          {"l.0.k", "U8", "[2]", "cd"},
                                                          {"l.1.q", "U8", "[1]", "e"},
                                                          {"l.1.k", "U8", "[3]", "fgh"}}));
  const size_t separator = std::min(input.find('='), input.size());
  const PiecesRule rule{input.substr(0, separator),
                        input.substr(std::min(separator + 1, input.size()))};
  const ModelOutput output{.path = "/dev/null", .write = {.dry_run = true}};
  const bool joins =
      accepts([&] { concat_model({{path}}, {.joins = {rule}}, output, kOneThread); });
  return accepts([&] { split_model({{path}}, {.cuts = {rule}}, output, kOneThread); }) || joins;
}

Seeds pieces_seeds() { return {"l.*.{q,k}=*.qk", "{a,b}{0..0}.*=l.0.*"}; }

}  // namespace

std::vector<Target> argument_targets() {
  return {
      {"layout", run_layout, layout_seeds, "lib/src/core/layout", "layout"},
      {"slice", run_slice, slice_seeds, "lib/src/ops/gather/slice", "slice"},
      {"where", run_where, where_seeds, "lib/src/ops/search/condition", "where"},
      {"expression", run_expression, expression_seeds, "lib/src/ops/expression/",
       "expression slice"},
      {"pieces", run_pieces, pieces_seeds,
       "lib/src/ops/names/patterns lib/src/model/combine/piece_rules", "pieces"},
  };
}

}  // namespace tensorctl::fuzz
