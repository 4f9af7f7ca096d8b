// Deltas between whole models. A pipe is read as the output is written, so each input stays open
// around the work, and the output is committed only after all have ended well.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/fail.h"
#include "core/strings.h"
#include "core/tensor.h"
#include "delta/delta_writer.h"
#include "delta/stored_delta.h"
#include "distributed/ranks.h"
#include "os/output.h"
#include "outputs/destination.h"
#include "tensor/tensor_format.h"
#include "tensorctl/delta.h"
#include "tensorctl/select.h"

namespace tensorctl {
namespace {

// Chunks of this many deltas are held at once.
constexpr size_t kMostDeltas = 256;

void with_version(ModelSource source, const std::string& path, const Context& context,
                  const std::function<void(Bundle)>& use) {
  source.paths = {path};
  bool is_first = true;
  ModelReader(source, {}, context).for_each_batch([&](ModelBatch& batch) {
    if (!std::exchange(is_first, false)) {
      throw Error(
          ErrorKind::kUnsupported,
          "the pipe holds more than one file; give each model or delta as an input of its own",
          path);
    }
    use(merge_parts(batch));
  });
}

void check_versions(const ModelSource& source, const ModelOutput& output) {
  require_one_standard_input(source.paths);
  if (output.folder) fail(ErrorKind::kUsage, "there is one output; use `ModelOutput::path`");
}

// By name as a header stores it. Two lone tensors go together whatever their names.
class BaseFinder {
 public:
  BaseFinder(const Bundle& old, const Bundle& next) {
    for (const Tensor& tensor : old.tensors) by_name_[json_string(tensor.name)] = &tensor;
    if (old.tensors.size() == 1 && next.tensors.size() == 1) lone_ = old.tensors.data();
  }

  // Null unless it has the dtype and the size of `tensor`.
  const Tensor* find(const std::string& name, const Tensor& tensor) const {
    const auto named = by_name_.find(json_string(name));
    const Tensor* base = named != by_name_.end() ? named->second : lone_;
    const bool fits = base != nullptr && base->payload && base->dtype == tensor.dtype &&
                      element_count(base->shape) == element_count(tensor.shape);
    return fits ? base : nullptr;
  }

 private:
  std::unordered_map<std::string, const Tensor*> by_name_;
  const Tensor* lone_ = nullptr;
};

Bundle with_delta_applied(const Bundle& old, Bundle delta, const std::string& path) {
  const BaseFinder finder(old, delta);
  std::unordered_set<std::string> used;
  for (Tensor& entry : delta.tensors) {
    with_error_context(entry, [&] {
      const std::shared_ptr<const StoredDelta> stored = entry.origin().delta;
      if (!stored)
        throw Error(ErrorKind::kUsage,
                    "this is no delta; give the old model first, and then its deltas", path);
      const Tensor* base = stored->base ? finder.find(*stored->base, entry) : nullptr;
      if (stored->base && base == nullptr) {
        fail(ErrorKind::kBadInput,
             "the delta is against {}, of {} {} elements, which the old model lacks; give the "
             "model that it was made from, and the deltas in order",
             quote(*stored->base), element_count(entry.shape), entry.dtype.name());
      }
      if (base != nullptr && !used.insert(base->name).second)
        fail(ErrorKind::kUnsupported, "this is several deltas end to end; name them one by one");
      entry = patched(entry, base);
    });
  }
  return delta;
}

// The old model's files decide the stems and subfolders of a model folder.
void adopt_files(Bundle& result, const std::vector<std::pair<std::string, std::string>>& files) {
  const std::unordered_map<std::string, std::string> by_name(files.begin(), files.end());
  for (Tensor& tensor : result.tensors) {
    const auto found = by_name.find(tensor.name);
    if (!files.empty())
      tensor.own_origin().file = found != by_name.end() ? found->second : files[0].second;
  }
}

void through_deltas(Bundle model, std::span<const std::string> paths, const Context& context,
                    const std::function<void(Bundle)>& use) {
  if (paths.empty()) return use(std::move(model));
  with_version({}, paths[0], context, [&](Bundle delta) {
    // Apart, so that nothing here holds on to what the result does not need of a pipe.
    Bundle next = with_delta_applied(std::exchange(model, {}), std::move(delta), paths[0]);
    through_deltas(std::move(next), paths.subspan(1), context, use);
  });
}

}  // namespace

void write_delta(const ModelSource& source, const ModelOutput& output, const Context& context) {
  if (source.paths.size() != 2) fail(ErrorKind::kUsage, "a delta needs two inputs, OLD and NEW");
  check_versions(source, output);
  WriteOptions options = output.write;
  options.dry_run = true;
  options.compress = true;
  // It only checks: the path, and that a .tensor file can hold the new model.
  const Writer checker(output.path, options, context);
  if (checker.format() != kTensorFormat.name || options.model_folder)
    throw Error(ErrorKind::kUsage, "a delta is one .tensor file; end its name so", output.path);
  if (!output.write.dry_run)
    Output::refuse_terminal(output.path, say("give `ModelOutput::path=FILE`"));
  const ModelSource weights = source_for(source, output);
  ModelSource whole = weights;  // the selection is of the new model
  whole.include = whole.exclude = {};
  std::optional<Output> file;
  with_version(whole, source.paths[0], context, [&](Bundle old) {
    with_version(weights, source.paths[1], context, [&](Bundle next) {
      for (const Bundle* model : {&old, &next}) {
        for (const Tensor& tensor : model->tensors) {
          require_whole(tensor);
          if (tensor.origin().delta) payload_of(tensor);
          if (!output.write.force || !would_replace(output.path, tensor.origin().file)) continue;
          throw Error(ErrorKind::kUsage,
                      "the delta would replace one of its two models; write it elsewhere",
                      output.path);
        }
      }
      checker.check(next);
      const BaseFinder finder(old, next);
      std::vector<const Tensor*> bases;
      bases.reserve(next.tensors.size());
      // Padding is not logical, so it would not come back.
      for (const Tensor& tensor : next.tensors)
        bases.push_back(tensor.layout.is_blocked() ? nullptr : finder.find(tensor.name, tensor));
      const int64_t alone = std::ranges::count(bases, nullptr);
      if (alone > 0)
        note(context,
             "stored whole, because the old model has no tensor of the same name, dtype and size: "
             "{}",
             counted(alone, "tensor"));
      plan_line(output, fmt::format("write {} to {} as a delta",
                                    counted(std::ssize(bases), "tensor"), output.path));
      if (output.write.dry_run) return;
      write_delta_file(std::move(next), bases,
                       {file.emplace(output.path, output.write.force), output.write, context});
    });
  });
  if (file) file->commit(nullptr);
}

void apply_deltas(const ModelSource& source, ModelOutput output, const Context& context) {
  if (source.paths.size() < 2)
    fail(ErrorKind::kUsage, "patching needs the old model, and then one delta or more");
  if (source.paths.size() > kMostDeltas + 1)
    fail(ErrorKind::kLimit, "there are more deltas than the limit of {}; apply them in rounds",
         kMostDeltas);
  check_versions(source, output);
  if (std::optional<ModelFolderOptions>& folder = output.write.model_folder) {
    folder->sources = {source.paths[0]};
    folder->dequantized = source.dequantize.has_value();
    folder->all_files = source.read.all_files;
  }
  ModelSource whole = source_for(source, output);  // the selection is of the result
  whole.include = whole.exclude = {};
  Destination destination(output, context);
  with_version(whole, source.paths[0], context, [&](Bundle old) {
    std::vector<std::pair<std::string, std::string>> files;
    for (const Tensor& tensor : old.tensors) {
      if (tensor.origin().delta) payload_of(tensor);
      files.emplace_back(tensor.name, tensor.origin().file);
    }
    const std::vector<std::string> flattened = old.flattened_files;
    through_deltas(std::move(old), std::span(source.paths).subspan(1), context, [&](Bundle result) {
      Selection selection(source.include, source.exclude);
      selection.filter(result.tensors);
      selection.require_matches();
      if (output.write.model_folder) adopt_files(result, files);
      result.flattened_files = flattened;
      destination.add(std::move(result));
      destination.prepare();
      destination.write(true);
    });
  });
  destination.commit();
}

}  // namespace tensorctl
