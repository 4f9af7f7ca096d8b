#include <algorithm>

#include "core/fail.h"
#include "core/limits.h"
#include "core/shape.h"
#include "core/strings.h"
#include "model/combine/operand.h"
#include "model/combine/piece_rules.h"
#include "store/store.h"

namespace tensorctl {
namespace {

class Splitter {
 public:
  Splitter(const ModelSplit& settings, const ModelReader& reader)
      : settings_(settings), reader_(reader), axes_(settings.axes) {}

  // A bundle for each file.
  std::vector<Bundle> across_files(Bundle model) {
    const std::vector<Tensor> tensors = std::exchange(model.tensors, {});
    std::vector<std::vector<Tensor>> pieces(tensors.size());
    std::optional<int64_t> count = settings_.parts;
    for (size_t i = 0; i < tensors.size(); ++i) {
      const std::optional<int64_t> axis = axes_.find({&tensors[i].name, 1});
      if (!axis) continue;
      pieces[i] = cut(tensors[i], *axis, count);
      count = std::ssize(pieces[i]);
    }
    axes_.require_matches();
    if (count.value_or(0) == 0 || tensors.empty())
      fail(ErrorKind::kUsage, "there is nothing to split");
    std::vector<Bundle> files(*count, model);
    for (size_t file = 0; file < files.size(); ++file) {
      for (size_t i = 0; i < tensors.size(); ++i)
        files[file].tensors.push_back(pieces[i].empty() ? tensors[i] : pieces[i][file]);
    }
    return files;
  }

  void within_model(ModelBatch& batch) {
    const std::vector<PiecePatterns> rules(settings_.cuts.begin(), settings_.cuts.end());
    std::vector<bool> matched(rules.size());
    const auto with_pieces = [&](std::vector<Tensor> before) {
      std::vector<Tensor> tensors;
      for (Tensor& tensor : before) {
        const auto rule = std::ranges::find_if(rules, [&](const PiecePatterns& patterns) {
          return match_stars(patterns.whole, tensor.name).has_value();
        });
        if (rule == rules.end()) {
          tensors.push_back(std::move(tensor));
          continue;
        }
        matched[rule - rules.begin()] = true;
        std::vector<std::string> names =
            rule->names_for(match_stars(rule->whole, tensor.name).value());
        const int64_t count = std::ssize(names);
        names.push_back(tensor.name);
        auto name = names.begin();
        for (Tensor& piece : cut(tensor, axes_.require(names), count))
          tensors.emplace_back(std::move(piece)).name = *name++;
      }
      return tensors;
    };
    for (ModelPart& part : batch) replace_tensors(part, with_pieces);
    for (size_t i = 0; i < rules.size(); ++i) {
      if (!matched[i])
        fail(ErrorKind::kUsage, "no tensor matches {}; check the names", quote(rules[i].whole));
    }
    axes_.require_matches();
  }

 private:
  Shape sizes_for(const Shape& shape, int axis, std::optional<int64_t> count) const {
    if (settings_.sizes) return *settings_.sizes;
    const int64_t parts = settings_.unstack ? shape[axis] : settings_.parts.value_or(count.value());
    check_tensor_count(parts);
    if (parts > 0 && shape[axis] % parts != 0) {
      fail(
          ErrorKind::kUsage,
          "axis {} of the shape {} has no {} equal pieces; give `ModelSplit::sizes`, or choose the "
          "tensors to cut with `ModelConcat::axes='GLOB=N'`",
          axis, to_string(shape), parts);
    }
    Shape sizes(parts, parts > 0 ? shape[axis] / parts : 0);
    return sizes;
  }

  // `count` is how many pieces are needed, if that is known.
  std::vector<Tensor> cut(const Tensor& tensor, int64_t axis, std::optional<int64_t> count) const {
    require_not_a_piece(tensor);
    require_plain(tensor, reader_.quantization(), "cut");
    return with_error_context(tensor, [&] {
      if (tensor.shape.empty()) {
        fail(ErrorKind::kUsage,
             "a scalar has no axis; choose the tensors to cut with `ModelConcat::axes='GLOB=N'`");
      }
      const int along = axis_of(tensor.shape, axis);
      std::vector<Tensor> pieces =
          split_tensor(tensor, along, sizes_for(tensor.shape, along, count));
      if (count && std::ssize(pieces) != *count) {
        fail(ErrorKind::kUsage, "axis {} of the shape {} gives {}, but there must be {}", along,
             to_string(tensor.shape), counted(std::ssize(pieces), "piece"), *count);
      }
      for (Tensor& piece : pieces) {
        Shape shape = piece.shape;
        if (settings_.unstack) shape.erase(shape.begin() + along);
        piece = in_place_of(tensor, view(piece, {}, shape));
      }
      return pieces;
    });
  }

  const ModelSplit& settings_;
  const ModelReader& reader_;
  AxisRules axes_;
};

void check_settings(const ModelSplit& settings, const ModelOutput& output) {
  const int ways = (settings.parts ? 1 : 0) + (settings.sizes ? 1 : 0) + (settings.unstack ? 1 : 0);
  if (ways > 1 || (ways == 0 && settings.cuts.empty()) || settings.parts.value_or(1) < 1) {
    fail(ErrorKind::kUsage,
         "say how to split with one of `ModelSplit::parts`, `ModelSplit::sizes` and "
         "`ModelSplit::unstack`");
  }
  if (settings.cuts.empty() && !output.folder) {
    fail(ErrorKind::kUsage,
         "the pieces go to files, so give `ModelOutput::folder`; or cut within one model with "
         "`ModelSplit::cuts`");
  }
  for (const PiecesRule& rule : settings.cuts) PiecePatterns{rule};  // for its checks
}

// A later `concat DIR/*` would take in what an earlier split left.
void refuse_stale_pieces(const std::string& folder, const std::vector<std::string>& names) {
  if (input_kind(folder) != PathKind::kFolder) return;
  const std::string extension = names[0].substr(names[0].find('.'));
  for (const FolderEntry& entry : list_inputs(path_in(folder, ""))) {
    const std::string& name = entry.name;
    if (!name.ends_with(extension) || std::ranges::binary_search(names, name) ||
        !parse_integer(name.substr(0, name.size() - extension.size())))
      continue;
    throw Error(ErrorKind::kUsage,
                "this looks like a piece of another split, and would stay among the new ones; "
                "remove it, or write to another folder",
                path_in(folder, name));
  }
}

void write_pieces(std::vector<Bundle> bundles, std::string format, ModelOutput output,
                  const Context& context) {
  if (!output.write.format.empty()) format = output.write.format;
  const FormatSummary summary = format_summary(format);
  const bool fits = summary.writable && (summary.many_tensors || bundles[0].tensors.size() == 1);
  output.write.format = fits || !output.write.format.empty() ? format : "safetensors";
  const size_t width = std::to_string(bundles.size() - 1).size();
  std::vector<std::string> names;
  std::vector<std::pair<std::string, Bundle>> files;
  for (Bundle& bundle : bundles) {
    names.push_back(
        path_for_format(fmt::format("{:0{}}", names.size(), width), output.write.format));
    files.emplace_back(path_in(*output.folder, names.back()), std::move(bundle));
  }
  refuse_stale_pieces(*output.folder, names);
  const auto transaction = output.write.transaction = std::make_shared<Transaction>();
  write_files(std::move(files), std::move(output), context);
  transaction->commit();
}

}  // namespace

void split_model(const ModelSource& source, const ModelSplit& settings, ModelOutput output,
                 const Context& context) {
  check_settings(settings, output);
  ModelSource weights = source_for(source, output);
  if (settings.cuts.empty() && source.include.empty()) weights.read.model_only = true;
  ModelReader reader(weights, {.finds_quantization = !source.dequantize, .one_batch = true},
                     context);
  Splitter splitter(settings, reader);
  if (!settings.cuts.empty())
    return write_model(reader, output, {[&](ModelBatch& batch) { splitter.within_model(batch); }});
  reader.for_each_batch([&](ModelBatch& batch) {
    write_pieces(splitter.across_files(merge_parts(batch)),
                 batch[0].file->join ? "safetensors" : batch[0].format, output, context);
  });
}

}  // namespace tensorctl
