#include <algorithm>
#include <unordered_set>

#include "core/fail.h"
#include "core/strings.h"
#include "model/combine/operand.h"
#include "model/combine/piece_rules.h"
#include "model/convert/casting.h"
#include "pipeline/derived.h"

namespace tensorctl {
namespace {

// The tensors of one input, which may be several files.
struct ConcatInput {
  std::string path;
  std::vector<Tensor*> tensors;
  std::unordered_map<std::string, Tensor*> by_name;

  void add(ModelPart& part) {
    for (Tensor& tensor : part.bundle.tensors) {
      tensors.push_back(&tensor);
      if (by_name.emplace(tensor.name, &tensor).second) continue;
      throw error_with(ErrorKind::kUsage,
                       say("{} has this name twice; name its files one by one", path),
                       tensor.origin().file, tensor.name);
    }
  }
};

std::vector<ConcatInput> inputs_in(ModelBatch& batch, const std::vector<std::string>& paths) {
  std::vector<ConcatInput> inputs;
  const ModelPart* previous = nullptr;
  for (ModelPart& part : batch) {
    if (paths.size() == 1 && !part.file->index.empty()) {
      fail(ErrorKind::kUsage,
           "{} is one model; name the others too, or join within it with `ModelConcat::joins`",
           paths[0]);
    }
    if (paths.size() == 1) {
      inputs.push_back({part.file->path});
    } else if (previous == nullptr || previous->operand != part.operand) {
      inputs.push_back({paths[part.operand]});
    }
    inputs.back().add(part);
    previous = &part;
  }
  return inputs;
}

class Concatenation {
 public:
  Concatenation(const ModelConcat& settings, const ModelReader& reader)
      : settings_(settings), reader_(reader), axes_(settings.axes) {}

  void apply(ModelBatch& batch) {
    settings_.joins.empty() ? across_inputs(batch) : within_model(batch);
    axes_.require_matches();
  }

 private:
  Tensor joined(std::vector<Tensor> pieces, int64_t axis) const {
    const bool differ =
        std::ranges::count(pieces, pieces[0].dtype, &Tensor::dtype) < std::ssize(pieces);
    for (Tensor& piece : pieces) {
      require_not_a_piece(piece);
      require_plain(piece, reader_.quantization(), "joined");
      if (differ && settings_.cast.to)
        piece = cast(logical(piece), *settings_.cast.to, {settings_.cast.overflow});
    }
    if (settings_.stack) return in_place_of(pieces[0], stack(pieces, axis));
    if (pieces[0].shape.empty()) {
      throw error_with(ErrorKind::kUsage,
                       say("a scalar has no axis; pass `ModelConcat::stack`, or choose the tensors "
                           "to join with `ModelConcat::axes='GLOB=N'`"),
                       pieces[0].origin().file, pieces[0].name);
    }
    return in_place_of(pieces[0], concatenate(pieces, axis));
  }

  // They are compared when the tensor is written.
  static Tensor replicated(const std::vector<Tensor>& copies) {
    const auto refuse = [first = copies[0].origin().file](const Tensor& copy) {
      throw error_with(ErrorKind::kUsage,
                       say("it differs from that of {}, and no axis is given for it; add "
                           "`ModelConcat::axes='{}=N'`",
                           first, copy.name),
                       copy.origin().file, copy.name);
    };
    Tensor result = logical(copies[0]);
    for (const Tensor& copy : copies) {
      if (copy.dtype != result.dtype || copy.shape != result.shape) refuse(copy);
    }
    const auto compare = [copies, refuse, first = result.payload](const Context& context) {
      const PayloadPtr bytes = repeatable(context, first);
      for (const Tensor& copy : std::span(copies).subspan(1)) {
        if (!same_bytes(context, bytes, logical(copy).payload)) refuse(copy);
      }
      return bytes;
    };
    if (!result.payload) return result;
    result.payload = derived({result.payload}, result.nbytes(),
                             "first check that it is equal in every input", compare);
    return result;
  }

  static void require_in(const ConcatInput& input, const Tensor& tensor) {
    if (input.by_name.contains(tensor.name)) return;
    throw error_with(ErrorKind::kUsage,
                     say("{} has no tensor of this name; leave it out with `ModelSource::exclude`, "
                         "or put different tensors in one file with `convert_model()`",
                         input.path),
                     tensor.origin().file, tensor.name);
  }

  void across_inputs(ModelBatch& batch) {
    const std::vector<ConcatInput> inputs = inputs_in(batch, reader_.source().paths);
    const bool are_single = std::ranges::all_of(
        inputs, [](const ConcatInput& input) { return input.tensors.size() == 1; });
    for (const ConcatInput& input : inputs) {
      if (are_single) break;
      for (const Tensor* tensor : input.tensors) require_in(inputs[0], *tensor);
    }
    std::vector<Tensor> results;
    for (const Tensor* first : inputs[0].tensors) {
      std::vector<Tensor> pieces;
      for (const ConcatInput& input : inputs) {
        if (!are_single) require_in(input, *first);
        pieces.push_back(are_single ? *input.tensors[0] : *input.by_name.at(first->name));
      }
      const std::optional<int64_t> axis = axes_.find({&first->name, 1});
      results.push_back(axis ? joined(std::move(pieces), *axis) : replicated(pieces));
    }
    for (ModelPart& part : batch) part.bundle.tensors.clear();
    batch[0].bundle.tensors = std::move(results);
  }

  // The whole takes the place of whichever piece comes first.
  void within_model(ModelBatch& batch) {
    ConcatInput model{"the input"};
    for (ModelPart& part : batch) model.add(part);
    std::unordered_set<std::string> used;
    std::unordered_map<std::string, Tensor> wholes;  // by the name of that piece
    for (const PiecesRule& rule : settings_.joins) {
      const PiecePatterns patterns(rule);
      std::unordered_set<std::string> own;
      for (const Tensor* tensor : model.tensors) {
        for (const std::string& pattern : patterns.pieces) {
          if (own.contains(tensor->name)) break;
          const std::optional<Captures> captures = match_stars(pattern, tensor->name);
          if (!captures) continue;
          std::vector<std::string> names = patterns.names_for(*captures);
          std::vector<Tensor> pieces = take_pieces(model, names, *tensor, used);
          own.insert(names.begin(), names.end());
          names.push_back(fill_stars(patterns.whole, *captures));
          (wholes[tensor->name] = joined(std::move(pieces), axes_.require(names))).name =
              names.back();
        }
      }
      if (own.empty())
        fail(ErrorKind::kUsage, "no tensor matches {}; check the names", quote(rule.pieces));
    }
    const auto with_wholes = [&](std::vector<Tensor> before) {
      std::vector<Tensor> tensors;
      for (Tensor& tensor : before) {
        if (const auto whole = wholes.find(tensor.name); whole != wholes.end()) {
          tensors.push_back(std::move(whole->second));
        } else if (!used.contains(tensor.name)) {
          tensors.push_back(std::move(tensor));
        }
      }
      return tensors;
    };
    for (ModelPart& part : batch) replace_tensors(part, with_wholes);
  }

  static std::vector<Tensor> take_pieces(const ConcatInput& model,
                                         const std::vector<std::string>& names, const Tensor& found,
                                         std::unordered_set<std::string>& used) {
    return with_error_context(found, [&] {
      std::vector<Tensor> pieces;
      for (const std::string& name : names) {
        const auto piece = model.by_name.find(name);
        if (piece == model.by_name.end()) {
          fail(ErrorKind::kUsage,
               "it is a piece of a set that lacks {}; narrow the rule, or the selection",
               quote(name));
        }
        if (!used.insert(name).second)
          fail(ErrorKind::kUsage, "{} would be a piece of two tensors; narrow the rules",
               quote(name));
        pieces.push_back(*piece->second);
      }
      return pieces;
    });
  }

  const ModelConcat& settings_;
  const ModelReader& reader_;
  AxisRules axes_;
};

}  // namespace

void concat_model(const ModelSource& source, const ModelConcat& settings, ModelOutput output,
                  const Context& context) {
  if (output.folder)
    fail(ErrorKind::kUsage, "joined tensors go to one output; use `ModelOutput::path`");
  for (const PiecesRule& rule : settings.joins) PiecePatterns{rule};  // for its checks
  if (std::optional<ModelFolderOptions>& folder = output.write.model_folder) {
    folder->cast_to = settings.cast.to;
    if (settings.joins.empty() && !source.paths.empty()) folder->sources = {source.paths[0]};
  }
  ModelReader reader(source_for(source, output),
                     {.finds_quantization = !source.dequantize, .one_batch = true}, context);
  Concatenation concatenation(settings, reader);
  Casting casting(settings.cast);
  const auto apply = [&](ModelBatch& batch) {
    concatenation.apply(batch);
    casting.apply(batch, reader.quantization());
  };
  write_model(reader, output, {apply, [&] { casting.require_effect(); }});
  casting.write_notes(context);
}

}  // namespace tensorctl
