#include "tensorctl/pairing.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "core/fail.h"
#include "core/strings.h"
#include "model/dumps.h"
#include "store/store.h"
#include "tensorctl/select.h"

namespace tensorctl {
namespace {

struct Side {
  Bundle bundle;
  Quantization quantization;
  std::optional<Dequantizer> dequantizer;
};
using Sides = std::array<Side, 2>;

Side load_side(const std::string& path, const ModelSource& source, ReadOptions options,
               const Context& context) {
  Side side;
  if (source.dequantize) side.dequantizer.emplace(*source.dequantize, context);
  options.notes_unread_files = options.allows_dumps = true;
  side.bundle = load_side_input(path, options, context, [&](const Bundle& whole) {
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

void note_codes(const std::vector<TensorPair>& pairs, const Sides& sides, const Context& context) {
  const auto is_codes = [](const std::optional<Tensor>& tensor, const Side& side) {
    return tensor && side.quantization.role_of(*tensor).kind == QuantizedRole::Kind::kCodes;
  };
  for (const TensorPair& pair : pairs) {
    if (is_codes(pair.actual, sides[0]) == is_codes(pair.expected, sides[1])) continue;
    return note(context,
                "tensors such as {} are quantized on one side only, so codes are compared with "
                "values; pass `ModelSource::dequantize`",
                quote(pair.name()));
  }
}

// Asking for raw data is then meant for the other side alone.
bool is_reference_for_dumps(const std::string& path, const std::string& other,
                            const ReadOptions& options) {
  if (options.format != "raw" || (options.dtype && input_kind(other) != PathKind::kFolder))
    return false;
  const std::string file = split_path_and_glob(path).path;
  return std::ranges::any_of(list_formats(), [&](const FormatSummary& format) {
    return format.name != "raw" &&
           std::ranges::any_of(format.extensions,
                               [&](const std::string& e) { return file.ends_with(e); });
  });
}

Sides load_sides(const ModelSource& source, const Context& context) {
  const ReadOptions options = selective_read_options(source);
  Sides sides;
  std::optional<Error> refusal;
  for (size_t i = 0; i < 2; ++i) {
    const std::string& path = source.paths[i];
    try {
      ReadOptions own = options;
      if (is_reference_for_dumps(path, source.paths[1 - i], options))
        own = {.is_selected = options.is_selected};
      sides.at(i) = load_side(path, source, own, context);
    } catch (const Error& error) {
      if (refusal) throw Error(*refusal);
      if (path == "-" || input_kind(path) == PathKind::kOther) throw;  // it cannot be read again
      refusal = error;
      try {
        sides.at(i) = load_side(path, source,
                                {.expand = options.expand,
                                 .consolidate = options.consolidate,
                                 .all_files = options.all_files,
                                 .is_selected = options.is_selected},
                                context);
      } catch (const Error&) {
        throw Error(*refusal);
      }
    }
  }
  return sides;
}

}  // namespace

std::vector<TensorPair> pair_by_name(std::vector<Tensor> actual, std::vector<Tensor> expected) {
  if (actual.size() == 1 && expected.size() == 1) return {{actual[0], expected[0]}};
  std::vector<TensorPair> pairs;
  std::unordered_map<std::string, size_t> places;
  for (Tensor& tensor : actual) {
    places[tensor.name] = pairs.size();
    pairs.push_back({std::move(tensor), {}, expected.size() + pairs.size()});
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    const auto place = places.find(expected[i].name);
    TensorPair& pair = place != places.end() ? pairs[place->second] : pairs.emplace_back();
    pair.expected = std::move(expected[i]);
    pair.file_order = i;
  }
  std::sort(pairs.begin(), pairs.end(), [](const TensorPair& a, const TensorPair& b) {
    return natural_less(a.name(), b.name());
  });
  return pairs;
}

std::vector<TensorPair> load_pairs(const ModelSource& source, const Context& context) {
  return load_pairs_with(source, {}, context);
}

std::vector<TensorPair> load_pairs_with(const ModelSource& source, const PairingOptions& options,
                                        const Context& context) {
  const std::vector<std::string>& paths = source.paths;
  if (paths.size() != 2 || (paths[0] == "-" && paths[1] == "-")) {
    fail(ErrorKind::kUsage,
         "a comparison needs two inputs, ACTUAL and EXPECTED, of which one may be -");
  }
  Sides sides = load_sides(source, context);
  std::vector<Tensor>& actual = sides[0].bundle.tensors;
  std::vector<Tensor>& expected = sides[1].bundle.tensors;
  const bool any = !actual.empty() || !expected.empty();
  // A slice is of the shape that a dump is yet to get.
  const bool slices_last = options.from || std::ranges::any_of(actual, is_dump) ||
                           std::ranges::any_of(expected, is_dump);
  Selection selection(source.include, source.exclude);
  for (Side& side : sides) {
    selection.take_out(side.bundle.tensors, [&](const Tensor& tensor) {
      return side.dequantizer ? side.dequantizer->values_name(tensor) : tensor.name;
    });
    take_values(side, slices_last ? Slice{} : source.slice);
  }
  selection.require_matches();
  selection.note_idle_excludes(context);
  if (any && actual.empty() && expected.empty()) {
    fail(ErrorKind::kUsage, "`ModelSource::exclude` leaves no tensor; exclude fewer");
  }
  std::vector<TensorPair> pairs = pair_by_name(std::move(actual), std::move(expected));
  if (slices_last) describe_dumps(pairs, source, options);
  note_codes(pairs, sides, context);
  return pairs;
}

}  // namespace tensorctl
