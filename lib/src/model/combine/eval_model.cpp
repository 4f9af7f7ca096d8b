#include <algorithm>

#include "core/fail.h"
#include "core/strings.h"
#include "model/combine/operand.h"
#include "model/convert/casting.h"
#include "model/convert/file_type.h"
#include "tensorctl/expression.h"

namespace tensorctl {
namespace {

// An expression at work, over the batches of the leading operand.
class Evaluation {
 public:
  Evaluation(const Expression& expression, const ModelSource& source, const ModelEval& settings,
             const Context& context)
      : expression_(expression),
        source_(source),
        others_(settings.operands),
        options_(settings.options),
        keeps_(settings.keep),
        context_(context) {
    if (!options_.cast.tally) options_.cast.tally = std::make_shared<CastTally>();
    check_operands();
    if (has_input()) choose_lead();
  }

  bool has_input() const { return !expression_.operands().empty(); }
  Tensor without_input() const { return expression_.evaluate({}, options_); }

  const ModelSource& source() const { return source_; }

  ModelReader open(const ModelSource& lead) {
    for (const auto& [name, path] : others_) operands_.try_emplace(name, path, lead, context_);
    return {lead, {.values = true, .finds_quantization = !lead.dequantize}, context_};
  }

  void apply(ModelBatch& batch, const Quantization& quantization, bool is_model) {
    for (ModelPart& part : batch) {
      for (Tensor& tensor : part.bundle.tensors) {
        if (keeps_.match(tensor.name)) continue;
        require_not_a_piece(tensor);
        check_codes(tensor, quantization, is_model);
        std::map<std::string, Tensor> values = {{lead_, tensor}};
        for (const auto& [name, operand] : operands_)
          check_codes(values[name] = operand.partner_of(tensor, part), operand.quantization(),
                      is_model);
        tensor = with_error_context(
            tensor, [&] { return in_place_of(tensor, expression_.evaluate(values, options_)); });
      }
    }
  }

  void write_notes() const {
    note_idle_keeps(keeps_, context_);
    note_cast_losses(*options_.cast.tally, "casting", context_);
  }

 private:
  bool is_used(const std::string& name) const {
    return std::ranges::count(expression_.operands(), name) > 0;
  }

  void check_operands() const {
    std::vector<std::string> names;
    std::vector<std::string> paths = source_.paths;
    if (!paths.empty()) names.emplace_back("x");
    for (const auto& [name, path] : others_) {
      if (std::ranges::count(names, name) > 0)
        fail(ErrorKind::kUsage, "the operand {} is given twice; keep one", quote(name));
      names.push_back(name);
      paths.push_back(path);
    }
    expression_.require_operands(names);
    require_one_standard_input(paths);
    for (const std::string& name : names) {
      if (is_used(name)) continue;
      if (name == "x" && !source_.paths.empty()) {
        fail(ErrorKind::kUsage,
             "the expression has no x, so {} would not be read; use x, or write NAME=PATH",
             source_.paths[0]);
      }
      fail(ErrorKind::kUsage,
           "the expression does not use the operand {0}; leave it out, or for a file of that "
           "name write ./{1}=...",
           quote(name), name);
    }
  }

  void choose_lead() {
    if (source_.paths.empty()) {
      auto lead = std::ranges::find(others_, "x", &std::pair<std::string, std::string>::first);
      if (lead == others_.end()) lead = others_.begin();
      lead_ = lead->first;
      source_.paths = {lead->second};
      others_.erase(lead);
    }
    if (!source_.slice.empty() && !others_.empty())
      note(context_, "`ModelSource::slice` applies to {} alone; index the others in the expression",
           lead_);
    const PathAndGlob named = split_path_and_glob(source_.paths[0]);
    if (!named.glob) return;
    if (!source_.include.empty() || source_.paths.size() > 1) {
      fail(ErrorKind::kUsage,
           "{} leads, so it takes PATH::NAME only as the one input and without "
           "`ModelSource::include`",
           lead_);
    }
    source_.paths = {named.path};
    source_.include = {*named.glob};
  }

  void check_codes(const Tensor& tensor, const Quantization& quantization, bool is_model) {
    if (is_model) return require_plain(tensor, quantization, "computed on as if they were weights");
    if (noted_codes_ || quantization.role_of(tensor).kind != QuantizedRole::Kind::kCodes) return;
    noted_codes_ = true;
    note(context_,
         "tensors such as {} are quantized, so this computes on stored codes; for values, pass "
         "`ModelSource::dequantize`",
         quote(tensor.name));
  }

  const Expression& expression_;
  ModelSource source_;
  std::string lead_ = "x";
  std::vector<std::pair<std::string, std::string>> others_;
  std::map<std::string, Operand> operands_;
  EvalOptions options_;
  NamePatterns keeps_;
  const Context& context_;
  bool noted_codes_ = false;
};

}  // namespace

void eval_model(const Expression& expression, const ModelSource& source, const ModelEval& settings,
                ModelOutput output, const Context& context) {
  Evaluation evaluation(expression, source, settings, context);
  std::optional<ModelFolderOptions>& folder = output.write.model_folder;
  if (folder) folder->cast_to = settings.options.dtype;
  if (evaluation.has_input()) {
    ModelReader reader = evaluation.open(source_for(evaluation.source(), output));
    const auto apply = [&](ModelBatch& batch) {
      evaluation.apply(batch, reader.quantization(), folder.has_value());
      update_file_type(batch);
    };
    write_model(reader, output, {apply});
  } else if (output.folder) {
    fail(ErrorKind::kUsage,
         "there is no input for `ModelOutput::folder` to mirror; use `ModelOutput::path`");
  } else {
    write_files({{output.path, Bundle{{evaluation.without_input()}}}}, output, context);
  }
  evaluation.write_notes();
}

void visit_results(const Expression& expression, const ModelSource& source,
                   const ModelEval& settings,
                   const std::function<void(const std::vector<Tensor>&)>& visit,
                   const Context& context) {
  Evaluation evaluation(expression, source, settings, context);
  if (evaluation.has_input()) {
    ModelReader reader = evaluation.open(evaluation.source());
    reader.for_each_batch([&](ModelBatch& batch) {
      evaluation.apply(batch, reader.quantization(), false);
      std::vector<Tensor> results;
      for (ModelPart& part : batch)
        std::ranges::move(part.bundle.tensors, std::back_inserter(results));
      visit(results);
    });
  } else {
    visit({evaluation.without_input()});
  }
  evaluation.write_notes();
}

}  // namespace tensorctl
