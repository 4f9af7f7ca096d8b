#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_set>

#include "core/fail.h"
#include "model/combine/operand.h"
#include "model/convert/casting.h"
#include "model/convert/file_type.h"
#include "model/merge/lora.h"
#include "model/merge/methods.h"
#include "store/store.h"
#include "tensorctl/merging.h"

namespace tensorctl {
namespace {

std::vector<double> weights_for(const ModelMerge& settings, size_t count, std::string_view noun) {
  std::vector<double> weights = settings.weights;
  if (weights.empty()) weights.assign(count, 1);
  if (weights.size() != count ||
      !std::ranges::all_of(weights, [](double w) { return std::isfinite(w); })) {
    fail(ErrorKind::kUsage, "`ModelMerge::weights` needs a finite number for each {}, so {} here",
         noun, count);
  }
  return weights;
}

MergeRecipe recipe_for(const ModelMerge& settings, size_t models) {
  MergeRecipe recipe{settings.method.value_or(MergeMethod::kLinear),
                     weights_for(settings, models, "model"), settings.density.value_or(0.5)};
  const bool has_base = recipe.method >= MergeMethod::kTaskArithmetic;
  if (has_base != settings.base.has_value()) {
    fail(ErrorKind::kUsage,
         "`ModelMerge::base` is needed for `ModelMerge::method=task-arithmetic` and ties, and goes "
         "with no other");
  }
  if (settings.density &&
      (recipe.method != MergeMethod::kTies || !(recipe.density >= 0 && recipe.density <= 1)))
    fail(ErrorKind::kUsage,
         "`ModelMerge::density` is from 0 to 1, and goes with `ModelMerge::method=ties`");
  if (recipe.method == MergeMethod::kSlerp && models != 2)
    fail(ErrorKind::kUsage, "slerp goes between two models, not {}", models);
  if (!has_base && models < 2)
    fail(ErrorKind::kUsage, "a merge needs two models or more, or one and `ModelMerge::adapters`");
  if (!has_base &&
      std::abs(std::accumulate(recipe.weights.begin(), recipe.weights.end(), 0.0)) < 1e-12) {
    fail(
        ErrorKind::kUsage,
        "the weights are divided by their sum, which is 0; for a difference, use the command eval");
  }
  return recipe;
}

void require_unquantized(const Tensor& tensor, const Quantization& quantization) {
  require_plain(tensor, quantization, "merged");
  if (tensor.dtype.kind() != DTypeKind::kBlockQuantized) return;
  throw error_with(
      ErrorKind::kUnsupported,
      say("{} blocks cannot be merged; pass `ModelSource::dequantize`", tensor.dtype.name()),
      tensor.origin().file, tensor.name);
}

// Goes through the first model, and rounds what takes each tensor's place.
class Merging {
 public:
  // Gives nothing for a tensor that stays as it is.
  using Values = std::function<std::optional<Tensor>(const Tensor& tensor, ModelPart& part)>;

  explicit Merging(const ModelMerge& settings)
      : dtype_(settings.dtype),
        options_{settings.overflow, std::make_shared<CastTally>()},
        keeps_(settings.keep) {
    if (dtype_ && dtype_->kind() != DTypeKind::kFloat)
      fail(ErrorKind::kUsage, "merged weights are floats, so `ModelCast::to={}` does not fit",
           dtype_->name());
  }

  void apply(ModelBatch& batch, const Quantization& quantization, const Values& values_for) {
    for (ModelPart& part : batch) {
      for (Tensor& tensor : part.bundle.tensors) {
        if (keeps_.match(tensor.name)) continue;
        require_unquantized(tensor, quantization);
        const std::optional<Tensor> values =
            with_error_context(tensor, [&] { return values_for(tensor, part); });
        if (values) {
          const bool is_float = tensor.dtype.kind() == DTypeKind::kFloat;
          tensor = cast(in_place_of(tensor, *values), is_float && dtype_ ? *dtype_ : tensor.dtype,
                        options_);
        } else if (dtype_ && tensor.dtype.kind() == DTypeKind::kFloat && !tensor.shape.empty()) {
          tensor = cast(tensor, *dtype_, options_);
        }
      }
    }
    if (dtype_) update_file_type(batch);
  }

  void write_notes(const Context& context) const {
    note_idle_keeps(keeps_, context);
    note_cast_losses(*options_.tally, "rounding the result", context);
  }

 private:
  std::optional<DType> dtype_;
  CastOptions options_;
  NamePatterns keeps_;
};

// A pipe cannot be read twice, and has no config.json beside it.
bool can_be_read_twice(const std::string& path) {
  if (path == "-") return false;
  const PathKind kind = input_kind(path);
  return kind == PathKind::kFile || kind == PathKind::kFolder;
}

void merge_adapters(const ModelSource& source, const ModelMerge& settings, ModelOutput& output,
                    Merging& merging, const Context& context) {
  if (settings.method || settings.base || settings.density || source.paths.size() != 1) {
    fail(ErrorKind::kUsage,
         "`ModelMerge::adapters` adds to one model, and goes with no method; merge in two steps");
  }
  const std::vector<double> weights = weights_for(settings, settings.adapters.size(), "adapter");
  std::vector<Adapter> adapters;
  adapters.reserve(settings.adapters.size());
  for (const std::string& path : settings.adapters) adapters.push_back(load_adapter(path, context));
  const auto adapt = [&](ModelBatch& batch, ModelReader& from) {
    for (const ModelPart& part : batch) {
      for (const Tensor& tensor : part.bundle.tensors)
        require_unquantized(tensor, from.quantization());
    }
    return adapted_model(batch, adapters, weights, from.context());
  };
  const auto open_base = [&](const Context& speaker) {
    return ModelReader(source_for(source, output),
                       {.finds_quantization = !source.dequantize, .one_batch = true}, speaker);
  };
  std::optional<ModelFolderOptions>& folder = output.write.model_folder;
  // The writer takes its options before it sees a tensor, so the merge is planned once in silence.
  if (folder && std::ranges::any_of(adapters, may_untie) && can_be_read_twice(source.paths[0])) {
    Context silent = context;
    silent.on_note = {};
    ModelReader trial = open_base(silent);
    trial.for_each_batch(
        [&](ModelBatch& batch) { folder->untied = adapt(batch, trial).is_untied; });
  }
  ModelReader reader = open_base(context);
  const auto apply = [&](ModelBatch& batch) {
    const AdaptedModel adapted = adapt(batch, reader);
    if (adapted.is_untied && output.tied_once)
      fail(ErrorKind::kUsage, "the adapter unties the head, so leave out `ModelOutput::tied_once`");
    if (adapted.is_untied) {
      note(context,
           "the adapter changes tied weights separately, so each is stored, and the result {} "
           "tie_word_embeddings false",
           folder && folder->untied ? "has" : "needs");
    }
    merging.apply(batch, reader.quantization(), [&](const Tensor& tensor, ModelPart&) {
      const auto found = adapted.tensors.find(tensor.name);
      return found != adapted.tensors.end() ? std::optional(found->second) : std::nullopt;
    });
  };
  write_model(reader, output, {apply});
}

std::optional<Tensor> merged_with(const std::vector<Operand>& others, const Tensor& tensor,
                                  ModelPart& part, const MergeRecipe& recipe) {
  std::vector<Tensor> tensors = {tensor};
  const bool is_float = tensor.dtype.kind() == DTypeKind::kFloat;
  for (const Operand& other : others) {
    const Tensor& partner = tensors.emplace_back(other.partner_of(tensor, part));
    require_unquantized(partner, other.quantization());
    if (partner.shape == tensor.shape) continue;
    fail(ErrorKind::kUsage,
         "it is {} {} here, but {} {} in {}; take the first model's with `CastRules::keep`",
         tensor.dtype.name(), to_string(tensor.shape), partner.dtype.name(),
         to_string(partner.shape), other.path());
  }
  if (tensor.dtype.kind() == DTypeKind::kComplex)
    fail(ErrorKind::kUnsupported,
         "complex values are not merged; take the first model's with `CastRules::keep`");
  return is_float ? std::optional(merged_tensor(tensors, recipe)) : std::nullopt;
}

void merge_whole_models(ModelSource source, const ModelMerge& settings, const ModelOutput& output,
                        Merging& merging, const Context& context) {
  const MergeRecipe recipe = recipe_for(settings, source.paths.size());
  std::vector<std::string> paths = source.paths;
  if (settings.base) paths.push_back(*settings.base);
  require_one_standard_input(paths);
  source.paths.resize(1);
  source = source_for(source, output);
  std::vector<Operand> others;
  for (const std::string& path : std::span(paths).subspan(1))
    others.emplace_back(path, source, context);
  ModelReader reader(source, {.finds_quantization = !source.dequantize}, context);
  std::unordered_set<std::string> seen;
  const auto apply = [&](ModelBatch& batch) {
    for (const ModelPart& part : batch) {
      seen.insert(part.left_out.begin(), part.left_out.end());
      for (const Tensor& tensor : part.bundle.tensors) seen.insert(tensor.name);
    }
    merging.apply(batch, reader.quantization(), [&](const Tensor& tensor, ModelPart& part) {
      return merged_with(others, tensor, part, recipe);
    });
  };
  const auto require_same_names = [&] {
    NamePatterns include(source.include);
    NamePatterns exclude(source.exclude);
    for (const Operand& other : others) {
      for (const Tensor& tensor : other.tensors()) {
        const Origin& origin = tensor.origin();
        if (seen.contains(tensor.name) || other.is_one_tensor() || origin.is_training_state ||
            origin.alias_of || exclude.match(tensor.name) ||
            (!include.empty() && !include.match(tensor.name)))
          continue;
        throw error_with(
            ErrorKind::kUsage,
            say("{} has no tensor of this name; leave it out with `ModelSource::exclude`",
                paths[0]),
            origin.file, tensor.name);
      }
    }
  };
  write_model(reader, output, {apply, require_same_names});
}

}  // namespace

void merge_models(const ModelSource& source, const ModelMerge& settings, ModelOutput output,
                  const Context& context) {
  if (source.paths.empty() || !source.slice.empty()) {
    fail(ErrorKind::kUsage,
         "a merge takes whole tensors of at least one model; use `ModelSource::slice` on its "
         "result");
  }
  if (output.write.model_folder) output.write.model_folder->cast_to = settings.dtype;
  Merging merging(settings);
  settings.adapters.empty() ? merge_whole_models(source, settings, output, merging, context)
                            : merge_adapters(source, settings, output, merging, context);
  merging.write_notes(context);
}

}  // namespace tensorctl
