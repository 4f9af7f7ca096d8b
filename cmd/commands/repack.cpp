#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "commands/registry.h"
#include "options/casting.h"
#include "options/outputs.h"
#include "tensorctl/error.h"

namespace tensorctl::cmd {
namespace {

class Repacking {
 public:
  Repacking(const Arguments& arguments, Console& console) : console_(console) {
    if (const auto text = arguments.value("--to")) to_.emplace(*text);
    if (const auto text = arguments.value("--from")) from_.emplace(*text);
    if (const auto text = arguments.value("--logical-shape")) logical_shape_ = parse_shape(*text);
    if (const auto text = arguments.value("--permute")) {
      std::vector<int>& order = permute_.emplace();
      for (const std::int64_t axis : parse_shape(*text)) {
        order.push_back(static_cast<int>(std::clamp<std::int64_t>(axis, -1000, 1000)));
      }
    }
    if (!to_ && !from_ && !permute_) {
      fail_usage(
          "repack needs --to, --from or --permute; for a cast or a slice alone, use convert");
    }
    if (logical_shape_ && !from_) fail_usage("--logical-shape goes with --from; give that too");
    if (logical_shape_ && !from_->for_rank(logical_shape_->size())) {
      fail_usage(fmt::format("--from {} needs {}, but --logical-shape is {}", from_->text(),
                             from_->ranks(), to_string(*logical_shape_)));
    }
  }

  // What --logical-shape says of raw input.
  std::optional<Shape> stored_shape() const {
    if (!logical_shape_) return {};
    return physical_shape(*logical_shape_, from_->for_rank(logical_shape_->size()).value());
  }

  // Returns the tensors that fit. The files of one folder or index are judged together, and a
  // pipe's later parts with its earlier ones.
  std::vector<std::pair<Part*, Tensor*>> apply(Batch& batch, const Slice& slice) {
    std::vector<std::pair<Part*, Tensor*>> fitted;
    for (Part& part : batch) {
      Outcome& outcome = outcomes_[part.operand];
      for (Tensor& tensor : part.bundle.tensors) {
        const std::optional<std::string> why = misfit(tensor, slice);
        if (!why) {
          outcome.fitted = true;
          outcome.moved = repack_one(tensor, slice) || outcome.moved;
          fitted.emplace_back(&part, &tensor);
          continue;
        }
        ++misfits_;
        if (!outcome.misfit) {
          outcome.misfit.emplace(ErrorKind::kUsage, *why, part.file->path, tensor.name);
        }
        tensor = part.writer->arranged(slice.empty() ? tensor : repack(tensor, {.slice = slice}));
      }
      if (outcome.path.empty()) outcome.path = part.file->path;
    }
    return fitted;
  }

  void require_effect() const {
    for (const auto& [operand, outcome] : outcomes_) {
      if (outcome.misfit && !outcome.fitted) throw Error(*outcome.misfit);
    }
  }

  void write_notes() const {
    if (misfits_ > 0) {
      console_.note(counted(misfits_, "tensor") +
                    " of another rank passed through without being repacked");
    }
    for (const auto& [operand, outcome] : outcomes_) {
      if (!outcome.fitted || outcome.moved) continue;
      console_.note(fmt::format(
          "{}: no byte moves, for the data already lies that way{}", outcome.path,
          from_ ? "" : "; if the input's axes are in another order, say so with --from"));
    }
  }

 private:
  struct Outcome {
    std::string path;
    bool fitted = false;
    bool moved = false;
    std::optional<Error> misfit;  // the first
  };

  // Why the tensor's rank does not fit; nothing if it does.
  std::optional<std::string> misfit(const Tensor& tensor, const Slice& slice) const {
    Shape shape = logical_shape_.value_or(tensor.shape);
    const auto because = [&](const std::string& need) {
      return fmt::format(
          "{}, but the shape {} has rank {}; 'tensorctl layouts --shape' shows what fits", need,
          to_string(shape), shape.size());
    };
    if (from_ && !from_->for_rank(shape.size())) {
      if (from_->is_blocked() && tensor.layout.is_row_major()) {
        return fmt::format(
            "--from {} is blocked, so --logical-shape is needed to tell padding from data",
            from_->text());
      }
      return because(fmt::format("--from {} needs {}", from_->text(), from_->ranks()));
    }
    if (!slice.empty()) shape = repack(read_as(tensor), {.slice = slice}).shape;
    if (permute_ && permute_->size() != shape.size()) {
      return because(fmt::format("--permute needs rank {}", permute_->size()));
    }
    if (to_ && !to_->for_rank(shape.size())) {
      return because(fmt::format("the layout {} needs {}", to_->text(), to_->ranks()));
    }
    return {};
  }

  Tensor read_as(const Tensor& tensor) const {
    if (!from_) return tensor;
    const size_t rank = logical_shape_.value_or(tensor.shape).size();
    return from_physical(tensor, from_->for_rank(rank).value(), logical_shape_);
  }

  // Returns whether any byte moves.
  bool repack_one(Tensor& tensor, const Slice& slice) {
    const Tensor source = read_as(tensor);
    RepackOptions options{slice, permute_};
    if (to_) options.to = to_->for_rank(sliced_shape(source.shape, slice).size());
    const bool unexplained =
        !from_ && !permute_ && (tensor.layout.is_row_major() || tensor.layout_is_incidental);
    tensor = repack(source, options);
    if (unexplained && !to_->axis_letters().empty() && !std::exchange(noted_reading_, true)) {
      note_reading(tensor);
    }
    return tensor.payload != source.payload;
  }

  void note_reading(const Tensor& tensor) const {
    std::vector<std::string> axes;
    axes.reserve(tensor.shape.size());
    for (size_t i = 0; i < tensor.shape.size(); ++i) {
      axes.push_back(fmt::format("{}={}", to_->axis_letters()[i], tensor.shape[i]));
    }
    console_.note(
        fmt::format("'{}' is read as {}; if its axes are in another order, say so with --from",
                    tensor.name, fmt::join(axes, " ")));
  }

  Console& console_;
  std::optional<LayoutName> to_;
  std::optional<LayoutName> from_;
  std::optional<Shape> logical_shape_;
  std::optional<std::vector<int>> permute_;
  std::map<size_t, Outcome> outcomes_;  // by operand
  std::int64_t misfits_ = 0;
  bool noted_reading_ = false;
};

int run_repack(const Arguments& arguments, Console& console) {
  Repacking repacking(arguments, console);
  Casting casting(arguments);
  const std::optional<std::string> pad_value = arguments.value("--pad-value");
  Inputs inputs(arguments, console,
                {.slice = false,
                 .default_shape = repacking.stored_shape(),
                 .finds_quantization = arguments.has("--dtype")});
  const auto transform = [&](Batch& batch) {
    const auto fitted = repacking.apply(batch, inputs.slice());
    casting.apply(batch, inputs);
    // Padding is filled after the cast, and only then does a tensor lose its logical shape.
    for (const auto& [part, tensor] : fitted) {
      if (pad_value) *tensor = with_pad_value(*tensor, *pad_value);
      if (!part->writer->records_layout()) *tensor = physical(*tensor);
    }
  };
  const auto require_effect = [&] {
    repacking.require_effect();
    casting.require_effect();
  };
  write_outputs(arguments, console, inputs, {transform, require_effect});
  repacking.write_notes();
  casting.write_notes(console);
  return kDone;
}

}  // namespace

Command repack_command() {
  return {"repack",
          "Change the memory layout, or the order of the axes",
          kInputHelp,
          {{"Layout",
            {{"--to,--layout", "LAYOUT", "The layout to write (default: row-major)"},
             {"--from", "LAYOUT", "The array is the physical form of this layout"},
             {"--logical-shape", "SHAPE", "With a blocked --from: the shape without padding"},
             {"--permute", "AXES", "Reorder the logical axes, as numpy.transpose"},
             {"--pad-value", "NUMBER", "What padding holds (default: zero bits)"}}},
           cast_options(),
           output_options(),
           input_options()},
          {"tensorctl repack model.safetensors --to channels-last -o model-cl.tensor",
           "tensorctl repack x.npy --from nchw --to nhwc --dtype f16 -o x-nhwc.raw",
           "tensorctl repack x.npy --to nChw4c -o x-4c.npy",
           "tensorctl repack x-4c.npy --from nChw4c --logical-shape 1,3,4,4 -o x-back.npy",
           "tensorctl repack x.npy --permute 0,2,3,1 --dry-run"},
          run_repack};
}

}  // namespace tensorctl::cmd
