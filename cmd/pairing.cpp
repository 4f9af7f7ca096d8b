#include "pairing.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <unordered_map>

#include "side_input.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

using Sides = std::array<std::vector<Tensor>, 2>;

// The --in-* options are often meant for one side: a device's raw output against an npy. So a file
// that they do not fit is read without them, as long as they fit the other.
Sides load_sides(const Arguments& arguments, Console& console) {
  const ReadOptions options = read_options(arguments);
  Sides sides;
  std::optional<Error> refusal;
  for (size_t i = 0; i < 2; ++i) {
    const std::string& path = arguments.operands[i];
    try {
      sides.at(i) = load_side_input(path, console, options).tensors;
    } catch (const Error& error) {
      if (refusal) throw Error(*refusal);
      std::error_code ignored;
      if (path == "-" || std::filesystem::is_other(path, ignored))
        throw;  // it cannot be read again
      refusal = error;
      try {
        sides.at(i) = load_side_input(path, console, {.expand = options.expand}).tensors;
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
  const bool any = !sides[0].empty() || !sides[1].empty();
  Selection selection(arguments.values("--tensor"), arguments.values("--exclude"));
  for (std::vector<Tensor>& side : sides) {
    selection.filter(side);
    if (slice.empty()) continue;
    for (Tensor& tensor : side) tensor = with_values(tensor, slice);
  }
  selection.require_matches();
  if (any && sides[0].empty() && sides[1].empty()) {
    fail_usage("--exclude leaves no tensor; exclude fewer");
  }
  if (sides[0].size() == 1 && sides[1].size() == 1) return {{sides[0][0], sides[1][0]}};

  std::vector<Pair> pairs;
  std::unordered_map<std::string, size_t> places;
  for (Tensor& tensor : sides[0]) {
    places[tensor.name] = pairs.size();
    pairs.push_back({std::move(tensor)});
  }
  for (Tensor& tensor : sides[1]) {
    const auto place = places.find(tensor.name);
    (place != places.end() ? pairs[place->second] : pairs.emplace_back()).expected =
        std::move(tensor);
  }
  std::sort(pairs.begin(), pairs.end(),
            [](const Pair& a, const Pair& b) { return natural_less(a.name(), b.name()); });
  return pairs;
}

}  // namespace tensorctl::cmd
