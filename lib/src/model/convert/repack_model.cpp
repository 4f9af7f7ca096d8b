#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <utility>

#include "core/fail.h"
#include "model/convert/casting.h"

namespace tensorctl {
namespace {

class Repacking {
 public:
  Repacking(const ModelRepack& settings, Context context)
      : context_(std::move(context)),
        to_(settings.to),
        from_(settings.from),
        logical_shape_(settings.logical_shape),
        permute_(settings.permute) {
    if (!to_ && !from_ && !permute_) {
      fail(ErrorKind::kUsage,
           "repack needs `ModelRepack::to`, `ModelRepack::from` or `ModelRepack::permute`; for a "
           "cast or a slice alone, use `convert_model()`");
    }
    if (!logical_shape_) return;
    if (!from_)
      fail(ErrorKind::kUsage,
           "`ModelRepack::logical_shape` goes with `ModelRepack::from`; give that too");
    const std::optional<Layout> layout = from_->for_rank(logical_shape_->size());
    if (!layout) {
      fail(ErrorKind::kUsage,
           "`ModelRepack::from={}` needs {}, but `ModelRepack::logical_shape` is {}", from_->text(),
           from_->ranks(), to_string(*logical_shape_));
    }
    stored_shape_ = physical_shape(*logical_shape_, *layout);
  }

  // What the logical shape says of raw input.
  const std::optional<Shape>& stored_shape() const { return stored_shape_; }

  // Returns the tensors that fit. The files of one folder or index are judged together, and a
  // pipe's later parts with its earlier ones.
  std::vector<std::pair<ModelPart*, Tensor*>> apply(ModelBatch& batch, const Slice& slice) {
    std::vector<std::pair<ModelPart*, Tensor*>> fitted;
    for (ModelPart& part : batch) {
      Outcome& outcome = outcomes_[part.operand];
      for (Tensor& tensor : part.bundle.tensors) {
        const std::optional<Message> why = misfit(tensor, slice);
        if (!why) {
          outcome.fitted = true;
          outcome.moved = repack_one(tensor, slice) || outcome.moved;
          fitted.emplace_back(&part, &tensor);
          continue;
        }
        ++misfits_;
        if (!outcome.misfit) {
          outcome.misfit = error_with(ErrorKind::kUsage, *why, part.file->path, tensor.name);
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
      note(context_, "{} of another rank passed through without being repacked",
           counted(misfits_, "tensor"));
    }
    for (const auto& [operand, outcome] : outcomes_) {
      if (!outcome.fitted || outcome.moved) continue;
      note(context_, say("{}: no byte moves, for the data already lies that way", outcome.path) +
                         (from_ ? Message{}
                                : say("; if the input's axes are in another order, say so with "
                                      "`ModelRepack::from`")));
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
  std::optional<Message> misfit(const Tensor& tensor, const Slice& slice) const {
    Shape shape = logical_shape_.value_or(tensor.shape);
    const auto because = [&](const Message& need) {
      return need + say(", but the shape {} has rank {}; `LayoutName::for_rank()` shows what fits",
                        to_string(shape), shape.size());
    };
    if (from_ && !from_->for_rank(shape.size())) {
      if (from_->is_blocked() && tensor.layout.is_row_major()) {
        return say(
            "`ModelRepack::from={}` is blocked, so `ModelRepack::logical_shape` is needed to tell "
            "padding from data",
            from_->text());
      }
      return because(say("`ModelRepack::from={}` needs {}", from_->text(), from_->ranks()));
    }
    if (!slice.empty()) shape = repack(read_as(tensor), {.slice = slice}).shape;
    if (permute_ && permute_->size() != shape.size()) {
      return because(say("`ModelRepack::permute` needs rank {}", permute_->size()));
    }
    if (to_ && !to_->for_rank(shape.size())) {
      return because(say("the layout {} needs {}", to_->text(), to_->ranks()));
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
    if (unexplained && !to_->axis_letters(tensor.shape.size()).empty() &&
        !std::exchange(noted_reading_, true)) {
      note_reading(tensor);
    }
    return tensor.payload != source.payload;
  }

  void note_reading(const Tensor& tensor) const {
    std::vector<std::string> axes;
    axes.reserve(tensor.shape.size());
    for (size_t i = 0; i < tensor.shape.size(); ++i) {
      axes.push_back(
          fmt::format("{}={}", to_->axis_letters(tensor.shape.size())[i], tensor.shape[i]));
    }
    note(context_,
         "'{}' is read as {}; if its axes are in another order, say so with `ModelRepack::from`",
         tensor.name, fmt::join(axes, " "));
  }

  Context context_;
  std::optional<LayoutName> to_;
  std::optional<LayoutName> from_;
  std::optional<Shape> logical_shape_;
  std::optional<std::vector<int>> permute_;
  std::optional<Shape> stored_shape_;
  std::map<size_t, Outcome> outcomes_;  // by operand
  std::int64_t misfits_ = 0;
  bool noted_reading_ = false;
};

}  // namespace

void repack_model(ModelSource source, const ModelRepack& settings, ModelOutput output,
                  const Context& context) {
  const bool dequantizes = source.dequantize.has_value();
  Repacking repacking(settings, context);
  Casting casting(settings.cast);
  if (repacking.stored_shape()) source.read.default_shape = repacking.stored_shape();
  if (output.write.model_folder) output.write.model_folder->cast_to = settings.cast.to;
  ModelReader reader(source_for(std::move(source), output),
                     {.slice = false, .finds_quantization = settings.cast.to && !dequantizes},
                     context);
  const auto transform = [&](ModelBatch& batch) {
    const auto fitted = repacking.apply(batch, reader.source().slice);
    casting.apply(batch, reader.quantization());
    // Padding is filled after the cast, and only then does a tensor lose its logical shape.
    for (const auto& [part, tensor] : fitted) {
      if (settings.pad_value) *tensor = with_pad_value(*tensor, *settings.pad_value);
      if (!part->writer->records_layout()) *tensor = physical(*tensor);
    }
  };
  const auto require_effect = [&] {
    repacking.require_effect();
    casting.require_effect();
  };
  write_model(reader, output, {transform, require_effect});
  repacking.write_notes();
  casting.write_notes(context);
}

}  // namespace tensorctl
