#include "outputs/mirror.h"

#include <fmt/core.h>

#include "core/fail.h"
#include "os/paths.h"
#include "raw/sidecar.h"
#include "store/store.h"

namespace tensorctl {
namespace {

std::string output_name(const ModelPart& part, const std::string& format) {
  const bool standard = part.file->path == "-";
  std::string name = standard ? "tensor" : part.file->relative;
  // A file that keeps its format keeps its name, which other files may refer to.
  if (format == part.format && !standard && !part.file->join && !name.ends_with(".zst") &&
      !name.ends_with(".zstd")) {
    return name;
  }
  return path_for_format(name, format);
}

// With the links in its folders resolved. A link at its end stays, since an output replaces that.
std::string entry_of(const std::string& path) {
  return path_in(real_path(folder_of(path) + "."), name_of(path));
}

// Nothing if there is no index, or it cannot be read: it is about to be replaced.
std::vector<std::string> shards_named_by(const std::string& index) {
  std::vector<std::string> paths;
  try {
    for (const InputFile& file : find_inputs(index)) {
      if (!file.fault) paths.push_back(file.path);
    }
  } catch (const Error&) {
    return {};
  }
  return paths;
}

}  // namespace

Mirror::Mirror(std::string folder, ModelOutput output, Context context)
    : folder_(std::move(folder)), output_(std::move(output)), context_(std::move(context)) {
  output_.write.make_folders = true;
}

std::optional<Mirror::ModelKey> Mirror::key_of(const ModelPart& part) {
  const InputFile& file = *part.file;
  if (part.is_pipe) return {};
  if (!file.index.empty()) return ModelKey(part.operand, file.prefix + file.index);
  const std::optional<std::string> set = shard_set_of(file.relative);
  return set ? std::optional(ModelKey(part.operand, *set)) : std::nullopt;
}

Mirror::Model* Mirror::model_of(const ModelPart& part) {
  const std::optional<ModelKey> key = key_of(part);
  return key ? &models_[*key] : nullptr;
}

void Mirror::drop_empty_parts(ModelBatch& batch) {
  std::set<std::optional<ModelKey>> written;
  for (const ModelPart& part : batch) {
    if (!part.bundle.tensors.empty()) written.insert(key_of(part));
  }
  std::erase_if(batch, [&](const ModelPart& part) {
    if (!part.bundle.tensors.empty()) return false;
    if (!key_of(part) || !written.contains(key_of(part))) return true;
    const std::string format = output_.write.format.empty() ? part.format : output_.write.format;
    if (part.file->index.empty()) return !format_summary(format).many_tensors;
    note_losses(part, path_in(folder_, output_name(part, format)), context_);
    return true;
  });
}

void Mirror::write(ModelBatch& batch, const ModelTransform& transform) {
  for (ModelPart& part : batch) part.writer = &destination_for(part).writer();
  if (output_.write.force) protect_inputs(batch);
  apply_transform(transform, batch);
  for (ModelPart& part : batch) {
    // The folder that led the names is now in the output's path.
    const size_t prefix = part.file->prefix.size();
    for (Tensor& tensor : part.bundle.tensors) tensor.name.erase(0, prefix);
    Destination& destination = destinations_.at(part.file);
    Model* model = model_of(part);
    if (model != nullptr && model->unwritten++ == 0) model->index = claim_index(part);
    const bool is_indexed = model != nullptr && !model->index.empty();
    if (transform.label) transform.label(part, is_indexed ? model->index : destination.path());
    note_losses(part, destination.path(), context_);
    destination.add(std::move(part.bundle));
    destination.prepare();
    if (is_indexed) {
      model->shards.push_back(
          {output_name(part, part.writer->format()).substr(prefix), destination.tensors()});
    }
  }
  for (auto& entry : models_) {
    Model& model = entry.second;
    if (model.index.empty()) continue;
    model.index_text =
        with_error_context(model.index, {}, [&] { return index_text(model.shards); });
    save_index_text(model.index, model.index_text, {.force = output_.write.force, .dry_run = true});
  }
  for (const ModelPart& part : batch) {
    Destination& destination = destinations_.at(part.file);
    destination.write(false);
    if (part.is_pipe) continue;
    destination.commit();
    destinations_.erase(part.file);
    Model* model = model_of(part);
    if (model != nullptr && --model->unwritten == 0) publish(*model);
  }
  models_.clear();
}

// An index is made anew and not copied, for names, sizes and files may all have changed.
void Mirror::publish(Model& model) {
  if (!model.index.empty()) {
    plan_line(output_, "write the index to " + model.index);
    for (const std::string& path : shards_named_by(model.index)) {
      if (sources_.contains(path)) continue;
      plan_line(output_, "remove " + path);
      if (!output_.write.dry_run) model.transaction->remove(path);
    }
    WriteOptions options = output_.write;
    options.transaction = model.transaction;
    save_index_text(model.index, std::exchange(model.index_text, {}), options);
  }
  model.transaction->commit();
}

// Outputs are committed one by one, so one may replace its own input but nothing that another
// needs. Shards of one model are committed together.
void Mirror::protect_inputs(const ModelBatch& batch) const {
  std::map<std::string, const ModelPart*> replacers;
  for (const ModelPart& part : batch) {
    const std::string& path = destinations_.at(part.file).path();
    if (path_kind(path) != PathKind::kMissing) replacers[entry_of(path)] = &part;
  }
  if (replacers.empty()) return;
  for (const ModelPart& part : batch) {
    std::set<std::string> needed = part.bundle.borrowed_files;
    needed.insert(part.file->path);
    for (const std::string& path : needed) {
      auto found = replacers.find(entry_of(path));
      if (found == replacers.end() || found->second == &part) {
        found = replacers.find(real_path(path));
      }
      if (found == replacers.end() || found->second == &part) continue;
      if (key_of(part) && key_of(part) == key_of(*found->second)) continue;
      throw Error(ErrorKind::kUsage,
                  fmt::format("the output of {} would replace this file, which the output of {} is "
                              "made from; write to another folder",
                              found->second->file->path, part.file->path),
                  path);
    }
  }
}

void Mirror::commit() {
  for (auto& [file, destination] : destinations_) destination.commit();
}

Destination& Mirror::destination_for(const ModelPart& part) {
  if (const auto found = destinations_.find(part.file); found != destinations_.end()) {
    return found->second;
  }
  WriteOptions options = output_.write;
  if (options.format.empty()) options.format = part.format;
  if (options.format == "raw" && part.format == "raw" &&
      input_kind(sidecar_path(part.file->path)) != PathKind::kMissing) {
    options.sidecar = true;
  }
  if (const Model* model = model_of(part)) options.transaction = model->transaction;
  options.keeps_nesting = options.keeps_nesting && part.format == "torch";
  options.rewrites_index = !part.file->index.empty();
  const std::string path = claim(output_name(part, options.format), part.file->path);
  return destinations_
      .try_emplace(part.file, ModelOutput{path, {}, options, output_.on_plan}, context_)
      .first->second;
}

std::string Mirror::claim_index(const ModelPart& part) {
  const InputFile& file = *part.file;
  if (file.index.empty() || !format_summary(part.writer->format()).many_tensors) return {};
  std::string name = file.index;
  if (const std::string format = part.writer->format(); format != part.format) {
    const size_t tail = name.find(".index.");
    name = path_for_format(name.substr(0, tail), format) + name.substr(tail);
  }
  const std::string root = file.path.substr(0, file.path.size() - file.relative.size());
  return claim(file.prefix + name, root + file.prefix + file.index);
}

std::string Mirror::claim(const std::string& name, const std::string& source) {
  std::string path = path_in(folder_, name);
  const auto [earlier, is_new] = sources_.try_emplace(path, source);
  if (is_new) return path;
  throw Error(ErrorKind::kUsage,
              fmt::format("both {} and {} would be written here; rename one, or convert them into "
                          "different folders",
                          earlier->second, source),
              path);
}

}  // namespace tensorctl
