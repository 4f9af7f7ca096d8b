#include "mirror.h"

#include <fmt/core.h>

#include <filesystem>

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

}  // namespace

Mirror::Mirror(std::string folder, WriteOptions options, Console& console)
    : folder_(std::move(folder)), options_(std::move(options)), console_(console) {
  options_.make_folders = true;
}

void Mirror::write(Batch& batch, const Transform& transform) {
  for (Part& part : batch) part.writer = &destination_for(part).writer();
  apply(transform, batch);
  for (Part& part : batch) {
    // The folder that led the names is now in the output's path.
    const size_t prefix = part.file->prefix.size();
    for (Tensor& tensor : part.bundle.tensors) tensor.name.erase(0, prefix);
    Destination& destination = destinations_.at(part.file);
    const std::optional<std::string> index = index_for(part);
    if (transform.label) transform.label(part, index.value_or(destination.path()));
    if (index) {
      indexes_[*index].push_back(
          {output_name(part, part.writer->format()).substr(prefix), part.bundle.tensors});
    }
    destination.add(std::move(part.bundle));
    destination.prepare();
  }
  if (options_.force) protect_inputs(batch);
  for (const auto& [path, shards] : indexes_) {
    save_shard_index(path, shards, {.force = options_.force, .dry_run = true});
  }
  for (const Part& part : batch) {
    Destination& destination = destinations_.at(part.file);
    destination.write(false);
    if (part.is_pipe) continue;
    destination.commit();
    destinations_.erase(part.file);
  }
}

// Outputs are committed one by one, so one may replace its own input but nothing that another
// needs.
void Mirror::protect_inputs(const Batch& batch) const {
  std::map<std::string, const Part*> replacers;
  std::error_code ignored;
  for (const Part& part : batch) {
    const std::string& path = destinations_.at(part.file).path();
    if (std::filesystem::exists(path, ignored)) replacers[entry_of(path)] = &part;
  }
  if (replacers.empty()) return;
  for (const Part& part : batch) {
    std::set<std::string> needed = part.borrowed;
    needed.insert(part.file->path);
    for (const std::string& path : needed) {
      auto found = replacers.find(entry_of(path));
      if (found == replacers.end() || found->second == &part) {
        found = replacers.find(std::filesystem::canonical(path, ignored));
      }
      if (found == replacers.end() || found->second == &part) continue;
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
  // An index is made anew and not copied, for names, sizes and files may all have changed.
  for (const auto& [path, shards] : indexes_) {
    if (options_.dry_run) print_index_plan(path, console_);
    save_shard_index(path, shards, options_);
  }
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
  const std::string path = claim(output_name(part, options.format), part.file->path);
  return destinations_.try_emplace(part.file, path, options, console_).first->second;
}

std::optional<std::string> Mirror::index_for(const Part& part) {
  const InputFile& file = *part.file;
  if (file.index.empty() || !summary_of(*part.writer).many_tensors) return {};
  std::string& path = index_paths_[{part.operand, file.prefix + file.index}];
  if (!path.empty()) return path;
  std::string name = file.index;
  if (const std::string format = part.writer->format(); format != part.format) {
    const size_t tail = name.find(".index.");
    name = path_for_format(name.substr(0, tail), format) + name.substr(tail);
  }
  const std::string root = file.path.substr(0, file.path.size() - file.relative.size());
  return path = claim(file.prefix + name, root + file.prefix + file.index);
}

std::string Mirror::claim(const std::string& name, const std::string& source) {
  std::string path = (std::filesystem::path(folder_) / name).string();
  const auto [earlier, is_new] = sources_.try_emplace(path, source);
  if (is_new) return path;
  throw Error(ErrorKind::kUsage,
              fmt::format("both {} and {} would be written here; rename one, or convert them into "
                          "different folders",
                          earlier->second, source),
              path);
}

}  // namespace tensorctl::cmd
