#include "pairing.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <unordered_map>

#include "options/side_input.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

struct Side {
  Bundle bundle;
  Quantization quantization;
  std::optional<Dequantizer> dequantizer;
};
using Sides = std::array<Side, 2>;

Side load_side(const std::string& path, const Arguments& arguments, ReadOptions options,
               Console& console) {
  Side side;
  if (const auto wanted = dequantize_options(arguments)) {
    side.dequantizer.emplace(*wanted, console.context());
  }
  options.notes_unread_files = true;
  side.bundle = load_side_input(path, console, options, [&](const Bundle& whole) {
                  side.quantization.collect(whole.tensors);
                  if (side.dequantizer) side.dequantizer->collect(whole);
                }).bundle;
  return side;
}

void take_values(Side& side, const Slice& slice) {
  if (side.dequantizer) {
    side.dequantizer->apply(std::array{&side.bundle}, slice);
    side.dequantizer->finish();
  } else if (!slice.empty()) {
    for (Tensor& tensor : side.bundle.tensors) tensor = with_values(tensor, slice);
  }
}

std::vector<Pair> pair_by_name(std::vector<Tensor> actual, std::vector<Tensor> expected) {
  if (actual.size() == 1 && expected.size() == 1) return {{actual[0], expected[0]}};
  std::vector<Pair> pairs;
  std::unordered_map<std::string, size_t> places;
  for (Tensor& tensor : actual) {
    places[tensor.name] = pairs.size();
    pairs.push_back({std::move(tensor)});
  }
  for (Tensor& tensor : expected) {
    const auto place = places.find(tensor.name);
    (place != places.end() ? pairs[place->second] : pairs.emplace_back()).expected =
        std::move(tensor);
  }
  std::sort(pairs.begin(), pairs.end(),
            [](const Pair& a, const Pair& b) { return natural_less(a.name(), b.name()); });
  return pairs;
}

void note_codes(const std::vector<Pair>& pairs, const Sides& sides, Console& console) {
  const auto is_codes = [](const std::optional<Tensor>& tensor, const Side& side) {
    return tensor && side.quantization.role_of(*tensor).kind == QuantizedRole::Kind::kCodes;
  };
  for (const Pair& pair : pairs) {
    if (is_codes(pair.actual, sides[0]) == is_codes(pair.expected, sides[1])) continue;
    return console.note(
        "tensors such as '" + printable(pair.name()) +
        "' are quantized on one side only, so codes are compared with values; pass --dequantize");
  }
}

// The --in-* options are often meant for one side: a device's raw output against an npy. So a file
// that they do not fit is read without them, as long as they fit the other.
Sides load_sides(const Arguments& arguments, Console& console) {
  const ReadOptions options = read_options(arguments);
  Sides sides;
  std::optional<Error> refusal;
  for (size_t i = 0; i < 2; ++i) {
    const std::string& path = arguments.operands[i];
    try {
      sides.at(i) = load_side(path, arguments, options, console);
    } catch (const Error& error) {
      if (refusal) throw Error(*refusal);
      std::error_code ignored;
      if (path == "-" || std::filesystem::is_other(path, ignored))
        throw;  // it cannot be read again
      refusal = error;
      try {
        sides.at(i) = load_side(path, arguments, {.expand = options.expand}, console);
      } catch (const Error&) {
        throw Error(*refusal);
      }
    }
  }
  return sides;
}

}  // namespace

std::vector<Pair> load_pairs(const Arguments& arguments, Console& console) {
  const std::vector<std::string>& paths = arguments.operands;
  if (paths.size() != 2 || (paths[0] == "-" && paths[1] == "-")) {
    fail_usage("diff needs two inputs, ACTUAL and EXPECTED, of which one may be -");
  }
  const Slice slice = parse_slice(arguments.value("--slice").value_or(""));
  Sides sides = load_sides(arguments, console);
  std::vector<Tensor>& actual = sides[0].bundle.tensors;
  std::vector<Tensor>& expected = sides[1].bundle.tensors;
  const bool any = !actual.empty() || !expected.empty();
  Selection selection(arguments.values("--tensor"), arguments.values("--exclude"));
  for (Side& side : sides) {
    selection.filter(side.bundle.tensors);
    take_values(side, slice);
  }
  selection.require_matches();
  if (any && actual.empty() && expected.empty()) {
    fail_usage("--exclude leaves no tensor; exclude fewer");
  }
  std::vector<Pair> pairs = pair_by_name(std::move(actual), std::move(expected));
  note_codes(pairs, sides, console);
  return pairs;
}

}  // namespace tensorctl::cmd
