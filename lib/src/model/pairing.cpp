#include "tensorctl/pairing.h"

#include <algorithm>
#include <array>
#include <limits>
#include <unordered_map>

#include "core/fail.h"
#include "core/strings.h"
#include "model/compared_model.h"
#include "model/dumps.h"
#include "store/store.h"

namespace tensorctl {
namespace {

constexpr size_t kTensorsInBatch = 8'192;
constexpr size_t kWholeModel = std::numeric_limits<size_t>::max();
// Past any place in the expected model, and exact as a double.
constexpr size_t kAfterAll = size_t{1} << 48;

// Pairs tensors as they come.
class Pairs {
 public:
  void add(std::vector<Tensor> actual, std::vector<Tensor> expected) {
    std::unordered_map<std::string, size_t> places;
    for (size_t i = 0; i < pairs_.size(); ++i) places[pairs_[i].name()] = i;
    const auto pair_for = [&](const Tensor& tensor) -> TensorPair& {
      const auto [place, is_new] = places.try_emplace(tensor.name, pairs_.size());
      return is_new ? pairs_.emplace_back() : pairs_[place->second];
    };
    for (Tensor& tensor : actual) {
      TensorPair& pair = pair_for(tensor);
      pair.actual = std::move(tensor);
      if (!pair.expected) pair.file_order = kAfterAll + added_[0];
      ++added_[0];
    }
    for (Tensor& tensor : expected) {
      TensorPair& pair = pair_for(tensor);
      pair.expected = std::move(tensor);
      pair.file_order = added_[1]++;
    }
  }

  // Takes out those that can get no further tensor, in natural order.
  std::vector<TensorPair> take_settled(bool actual_is_finished, bool expected_is_finished) {
    const bool may_be_lone = added_[0] <= 1 && added_[1] <= 1;
    if (may_be_lone && !(actual_is_finished && expected_is_finished)) return {};
    if (may_be_lone && pairs_.size() == 2) {
      if (!pairs_[0].actual) std::swap(pairs_[0], pairs_[1]);
      pairs_ = {{pairs_[0].actual, pairs_[1].expected}};
    }
    std::vector<TensorPair> settled = std::exchange(pairs_, {});
    const auto waiting = std::ranges::partition(settled, [&](const TensorPair& pair) {
      return (pair.actual || actual_is_finished) && (pair.expected || expected_is_finished);
    });
    std::ranges::move(waiting, std::back_inserter(pairs_));
    settled.erase(waiting.begin(), waiting.end());
    std::ranges::sort(settled, natural_less, &TensorPair::name);
    return settled;
  }

  // Side 0 is the actual one.
  size_t waiting(size_t side) const {
    return std::ranges::count_if(
        pairs_, [&](const TensorPair& pair) { return side == 0 ? !pair.expected : !pair.actual; });
  }
  bool has_had_any() const { return added_[0] + added_[1] > 0; }

 private:
  std::vector<TensorPair> pairs_;
  std::array<size_t, 2> added_{};
};

struct Side {
  ComparedModel model;
  Bundle fresh;  // read, and not yet paired
};

void take_values(Side& side, const Slice& slice) {
  if (std::optional<Dequantizer>& dequantizer = side.model.dequantizer) {
    dequantizer->apply(std::array{&side.fresh}, slice);
    dequantizer->finish();
  } else if (!slice.empty()) {
    for (Tensor& tensor : side.fresh.tensors) tensor = with_values(tensor, slice);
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

std::vector<Side> open_sides(const ModelSource& source, size_t wanted, const Context& context) {
  const std::vector<std::string>& paths = source.paths;
  if (paths.size() != 2 || (paths[0] == "-" && paths[1] == "-")) {
    fail(ErrorKind::kUsage,
         "a comparison needs two inputs, ACTUAL and EXPECTED, of which one may be -");
  }
  const ReadOptions options = selective_read_options(source);
  std::vector<Side> sides;
  std::optional<Error> refusal;
  for (size_t i = 0; i < 2; ++i) {
    const std::string& path = paths[i];
    const auto open = [&](const ReadOptions& own) {
      ComparedModel model(path, own, source.dequantize, context);
      Bundle first = model.read(wanted);
      sides.push_back({std::move(model), std::move(first)});
    };
    try {
      open(is_reference_for_dumps(path, paths[1 - i], options)
               ? ReadOptions{.is_selected = options.is_selected}
               : options);
    } catch (const Error& error) {
      if (refusal) throw Error(*refusal);
      if (path == "-" || input_kind(path) == PathKind::kOther) throw;  // it cannot be read again
      refusal = error;
      try {
        open({.expand = options.expand,
              .consolidate = options.consolidate,
              .all_files = options.all_files,
              .is_selected = options.is_selected});
      } catch (const Error&) {
        throw Error(*refusal);
      }
    }
  }
  return sides;
}

// Reads the two models in step, and holds only the tensors whose partner is yet to come.
class PairReader {
 public:
  PairReader(const ModelSource& source, const PairingOptions& options, size_t batch,
             const Context& context)
      : source_(source),
        options_(options),
        context_(context),
        batch_(batch),
        sides_(open_sides(source, batch, context)),
        selection_(source.include, source.exclude),
        slices_last_(options.from || std::ranges::any_of(sides_, [](const Side& side) {
                       return std::ranges::any_of(side.fresh.tensors, is_dump);
                     })) {}

  bool is_finished() const {
    return sides_[0].model.is_finished() && sides_[1].model.is_finished();
  }

  // The pairs that what has been read so far settles.
  std::vector<TensorPair> take() {
    for (Side& side : sides_) select(side);
    pairs_.add(std::exchange(sides_[0].fresh.tensors, {}),
               std::exchange(sides_[1].fresh.tensors, {}));
    if (is_finished()) check_selection();
    std::vector<TensorPair> pairs =
        pairs_.take_settled(sides_[0].model.is_finished(), sides_[1].model.is_finished());
    if (slices_last_ && describe_dumps(pairs, source_, options_)) layout_fits_ = true;
    if (is_finished() && options_.from && !layout_fits_) {
      fail(ErrorKind::kUsage, "`PairingOptions::from={}` needs {}, which no expected tensor has",
           options_.from->text(), options_.from->ranks());
    }
    note_codes(pairs);
    return pairs;
  }

  // The side that is behind catches up. Batches grow with the tensors that wait, so that those
  // are not gone through too often.
  void read_on() {
    is_whole_ = false;
    const std::array<size_t, 2> waiting = {pairs_.waiting(0), pairs_.waiting(1)};
    const size_t level =
        std::max({batch_, 2 * std::ranges::min(waiting), std::ranges::max(waiting) / 4});
    for (size_t i = 0; i < 2; ++i) {
      Side& side = sides_[i];
      if (!side.model.is_finished() && waiting.at(i) < level)
        side.fresh = side.model.read(level - waiting.at(i));
    }
  }

 private:
  void select(Side& side) {
    saw_any_ = saw_any_ || !side.fresh.tensors.empty();
    const std::optional<Dequantizer>& dequantizer = side.model.dequantizer;
    selection_.take_out(side.fresh.tensors, [&](const Tensor& tensor) {
      return dequantizer ? dequantizer->values_name(tensor) : tensor.name;
    });
    take_values(side, slices_last_ ? Slice{} : source_.slice);
  }

  void check_selection() {
    selection_.require_matches();
    selection_.note_idle_excludes(context_);
    if (saw_any_ && !pairs_.has_had_any())
      fail(ErrorKind::kUsage, "`ModelSource::exclude` leaves no tensor; exclude fewer");
  }

  void note_codes(const std::vector<TensorPair>& pairs) {
    const auto is_codes = [](const std::optional<Tensor>& tensor, const Side& side) {
      return tensor && side.model.quantization.role_of(*tensor).kind == QuantizedRole::Kind::kCodes;
    };
    for (const TensorPair& pair : pairs) {
      if (noted_codes_ || is_codes(pair.actual, sides_[0]) == is_codes(pair.expected, sides_[1]))
        continue;
      // Codes look plain on a side whose scale is in another batch.
      const bool is_alike =
          pair.actual && pair.expected && pair.actual->dtype == pair.expected->dtype;
      if (is_alike && !(is_whole_ && is_finished())) continue;
      noted_codes_ = true;
      note(context_,
           "tensors such as {} are quantized on one side only, so codes are compared with "
           "values; pass `ModelSource::dequantize`",
           quote(pair.name()));
    }
  }

  const ModelSource& source_;
  const PairingOptions& options_;
  const Context& context_;
  size_t batch_;
  std::vector<Side> sides_;
  Selection selection_;
  bool slices_last_;  // a slice is of the shape that a dump is yet to get
  Pairs pairs_;
  bool is_whole_ = true;  // there has been only one batch
  bool saw_any_ = false;
  bool layout_fits_ = false;
  bool noted_codes_ = false;
};

}  // namespace

std::vector<TensorPair> pair_by_name(std::vector<Tensor> actual, std::vector<Tensor> expected) {
  Pairs pairs;
  pairs.add(std::move(actual), std::move(expected));
  return pairs.take_settled(true, true);
}

std::vector<TensorPair> load_pairs(const ModelSource& source, const Context& context) {
  return load_pairs_with(source, {}, context);
}

std::vector<TensorPair> load_pairs_with(const ModelSource& source, const PairingOptions& options,
                                        const Context& context) {
  return PairReader(source, options, kWholeModel, context).take();
}

void for_each_pair_batch(const ModelSource& source, const PairingOptions& options,
                         const std::function<void(std::vector<TensorPair>& pairs)>& visit,
                         const Context& context) {
  for (PairReader reader(source, options, kTensorsInBatch, context);; reader.read_on()) {
    std::vector<TensorPair> pairs = reader.take();
    if (!pairs.empty()) visit(pairs);
    if (reader.is_finished()) return;
  }
}

}  // namespace tensorctl
