#include "mirror.h"

#include <fmt/core.h>

#include <filesystem>

#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

std::string output_name(const Part& part, const std::string& format) {
  const bool standard = part.file->path == "-";
  std::string name = standard ? "tensor" : part.file->relative;
  // A file that keeps its format keeps its name, which other files may refer to.
  if (format == part.format && !standard && !name.ends_with(".zst") && !name.ends_with(".zstd")) {
    return name;
  }
  return path_for_format(name, format);
}

// With the links in its folders resolved. A link at its end stays, since an output replaces that.
std::string entry_of(const std::string& path) {
  std::error_code ignored;
  const std::filesystem::path whole = std::filesystem::absolute(path, ignored);
  return std::filesystem::weakly_canonical(whole.parent_path(), ignored) / whole.filename();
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

Mirror::Mirror(std::string folder, WriteOptions options, Console& console)
    : folder_(std::move(folder)), options_(std::move(options)), console_(console) {
  options_.make_folders = true;
}

std::optional<Mirror::ModelKey> Mirror::key_of(const Part& part) {
  const InputFile& file = *part.file;
  if (part.is_pipe) return {};
  if (!file.index.empty()) return ModelKey(part.operand, file.prefix + file.index);
  const std::optional<std::string> set = shard_set_of(file.relative);
  return set ? std::optional(ModelKey(part.operand, *set)) : std::nullopt;
}

Mirror::Model* Mirror::model_of(const Part& part) {
  const std::optional<ModelKey> key = key_of(part);
  return key ? &models_[*key] : nullptr;
}

void Mirror::drop_empty_parts(Batch& batch) {
  std::set<std::optional<ModelKey>> written;
  for (const Part& part : batch) {
    if (!part.bundle.tensors.empty()) written.insert(key_of(part));
  }
  std::erase_if(batch, [&](const Part& part) {
    if (!part.bundle.tensors.empty()) return false;
    if (!key_of(part) || !written.contains(key_of(part))) return true;
    const std::string format = options_.format.empty() ? part.format : options_.format;
    if (part.file->index.empty()) return !summary_of(format).many_tensors;
    note_losses(part, path_of(output_name(part, format)), console_);
    return true;
  });
}

void Mirror::write(Batch& batch, const Transform& transform) {
  for (Part& part : batch) part.writer = &destination_for(part).writer();
  if (options_.force) protect_inputs(batch);
  apply(transform, batch);
  for (Part& part : batch) {
    // The folder that led the names is now in the output's path.
    const size_t prefix = part.file->prefix.size();
    for (Tensor& tensor : part.bundle.tensors) tensor.name.erase(0, prefix);
    Destination& destination = destinations_.at(part.file);
    Model* model = model_of(part);
    if (model != nullptr && model->unwritten++ == 0) model->index = claim_index(part);
    const bool is_indexed = model != nullptr && !model->index.empty();
    if (transform.label) transform.label(part, is_indexed ? model->index : destination.path());
    if (is_indexed) {
      model->shards.push_back(
          {output_name(part, part.writer->format()).substr(prefix), part.bundle.tensors});
    }
    note_losses(part, destination.path(), console_);
    destination.add(std::move(part.bundle));
    destination.prepare();
  }
  for (const auto& [key, model] : models_) {
    if (model.index.empty()) continue;
    save_shard_index(model.index, model.shards, {.force = options_.force, .dry_run = true});
  }
  for (const Part& part : batch) {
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
    if (options_.dry_run) print_index_plan(model.index, console_);
    for (const std::string& path : shards_named_by(model.index)) {
      if (sources_.contains(path)) continue;
      if (options_.dry_run) {
        console_.print(fmt::format("remove {}\n", printable(path)));
      } else {
        model.transaction->remove(path);
      }
    }
    WriteOptions options = options_;
    options.transaction = model.transaction;
    save_shard_index(model.index, model.shards, options);
  }
  model.transaction->commit();
}

// Outputs are committed one by one, so one may replace its own input but nothing that another
// needs. Shards of one model are committed together.
void Mirror::protect_inputs(const Batch& batch) const {
  std::map<std::string, const Part*> replacers;
  std::error_code ignored;
  for (const Part& part : batch) {
    const std::string& path = destinations_.at(part.file).path();
    if (std::filesystem::exists(path, ignored)) replacers[entry_of(path)] = &part;
  }
  if (replacers.empty()) return;
  for (const Part& part : batch) {
    std::set<std::string> needed = part.bundle.borrowed_files;
    needed.insert(part.file->path);
    for (const std::string& path : needed) {
      auto found = replacers.find(entry_of(path));
      if (found == replacers.end() || found->second == &part) {
        found = replacers.find(std::filesystem::canonical(path, ignored));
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

Destination& Mirror::destination_for(const Part& part) {
  if (const auto found = destinations_.find(part.file); found != destinations_.end()) {
    return found->second;
  }
  WriteOptions options = options_;
  if (options.format.empty()) options.format = part.format;
  std::error_code ignored;
  if (options.format == "raw" && part.format == "raw" &&
      std::filesystem::exists(part.file->path + ".json", ignored)) {
    options.sidecar = true;
  }
  if (const Model* model = model_of(part); model != nullptr)
    options.transaction = model->transaction;
  options.rewrites_index = !part.file->index.empty();
  const std::string path = claim(output_name(part, options.format), part.file->path);
  return destinations_.try_emplace(part.file, path, options, console_).first->second;
}

std::string Mirror::claim_index(const Part& part) {
  const InputFile& file = *part.file;
  if (file.index.empty() || !summary_of(part.writer->format()).many_tensors) return {};
  std::string name = file.index;
  if (const std::string format = part.writer->format(); format != part.format) {
    const size_t tail = name.find(".index.");
    name = path_for_format(name.substr(0, tail), format) + name.substr(tail);
  }
  const std::string root = file.path.substr(0, file.path.size() - file.relative.size());
  return claim(file.prefix + name, root + file.prefix + file.index);
}

std::string Mirror::path_of(const std::string& name) const {
  return (std::filesystem::path(folder_) / name).string();
}

std::string Mirror::claim(const std::string& name, const std::string& source) {
  std::string path = path_of(name);
  const auto [earlier, is_new] = sources_.try_emplace(path, source);
  if (is_new) return path;
  throw Error(ErrorKind::kUsage,
              fmt::format("both {} and {} would be written here; rename one, or convert them into "
                          "different folders",
                          earlier->second, source),
              path);
}

}  // namespace tensorctl::cmd
