#include "outputs/other_files.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "common/word_lists.h"
#include "containers/zstd/frames.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/path_text.h"
#include "core/strings.h"
#include "detect.h"
#include "folders/shards.h"
#include "folders/training_state.h"
#include "os/hidden_name.h"
#include "os/paths.h"
#include "raw/sidecar.h"
#include "store/store.h"

namespace tensorctl {
namespace {

// Weights that are not read as part of a folder. They would be just as stale beside the new ones.
constexpr std::string_view kForeignExtensions =
    ".h5 .hdf5 .keras .tflite .ckpt.index .msgpack .ot .onnx_data .onnx.data .ort .mlmodel "
    ".mlpackage .mlmodelc .pdparams .pdiparams .nemo .ggml .llamafile .pte .ptd .pt2 .distcp "
    ".engine";

bool is_foreign(const std::string& name) {
  const std::string lower = lower_case(name);
  return lower.find(".data-0") != lower.npos ||  // a shard of a TensorFlow checkpoint
         ends_with_any(lower, kForeignExtensions);
}

// A pickle such as training_args.bin has a checkpoint's magic number, and no tensor.
bool may_hold_tensors(const std::string& path) {
  try {
    return has_magic_number(path) && !load(path, {.headers_only = true}).tensors.empty();
  } catch (const Error&) {
    return true;
  }
}

bool holds_weights(const std::string& folder, const std::string& name) {
  if (is_foreign(name) || has_sidecar(folder + name)) return true;
  const std::string plain = lower_case(without_zstd_suffix(name));
  if (const Format* format = format_for_path(plain))
    return !format->is_text && !format->is_by_request;
  if (!plain.ends_with(".bin")) return false;
  return plain.find("model") != plain.npos || plain.find("weight") != plain.npos ||
         may_hold_tensors(folder + name);
}

bool describes_weights(const std::string& path) {
  if (is_index_name(path)) return true;
  const std::string described = path.substr(0, path.rfind('.'));
  return sidecar_path(described) == path && has_sidecar(described);
}

// Other dot-files, such as .gitattributes, are part of a model.
bool is_private(const FolderEntry& entry) {
  return (entry.is_folder && entry.name.starts_with('.')) || entry.name == ".git" ||
         entry.name.starts_with(hidden_stem(""));
}

constexpr size_t kMostNamed = 6;

class Collector {
 public:
  Collector(const std::vector<Tensor>& tensors, bool all_files, const Context& context)
      : all_files_(all_files), context_(context) {
    for (const Tensor& tensor : tensors) read_.insert(tensor.origin().file);
  }

  void walk(const std::string& root, const std::string& prefix, size_t depth) {
    const std::string folder = root + prefix;
    if (depth > kMaxNesting) {
      throw Error(ErrorKind::kLimit,
                  fmt::format("folders nest deeper than the limit of {}", kMaxNesting), root);
    }
    std::vector<FolderEntry> entries = list_inputs(folder.empty() ? "./" : folder);
    std::sort(entries.begin(), entries.end(),
              [](const FolderEntry& a, const FolderEntry& b) { return a.name < b.name; });
    for (const FolderEntry& entry : entries) {
      const std::string path = folder + entry.name;
      if (is_private(entry) || read_.contains(path)) continue;
      // The files of a checkpoint that has been joined.
      if (read_.contains(folder) && (entry.name.ends_with(".metadata") ||
                                     (!entry.is_folder && holds_weights(folder, entry.name))))
        continue;
      if (!all_files_ && is_training_state_file(entry.name)) {
        // Those that hold tensors have had a note already.
        if (!entry.is_folder && !holds_weights(folder, entry.name))
          state_.push_back(prefix + entry.name);
      } else if (entry.is_folder
                     ? is_foreign(entry.name)
                     : holds_weights(folder, entry.name) && !is_side_weights(folder, entry.name)) {
        weights_.push_back(prefix + entry.name);
      } else if (!entry.is_folder) {
        if (!describes_weights(path)) add(prefix + entry.name, path == "-" ? "./-" : path);
      } else if (entry.name == "huggingface" && prefix.empty() && read_.contains(folder)) {
        walk(path + "/", "", depth + 1);  // where verl keeps the config and the tokenizer
      } else if (all_files_ || !is_twin_folder(entry.name)) {
        walk(root, prefix + entry.name + "/", depth + 1);
      }
    }
  }

  // Call it first. That this model's weights stay behind is the point, and needs no note.
  void borrow_from(const std::string& folder) {
    walk(folder, "", 0);
    const bool has_config = sources_.contains("config.json");
    std::erase_if(sources_, [&](const auto& entry) {
      const auto& [name, path] = entry;
      // With an adapter's config, loaders would look for its weights.
      return (has_config && name == "adapter_config.json") ||
             holds_weights(folder_of(path), name_of(path));
    });
    weights_.clear();
    state_.clear();
  }

  std::vector<CopiedFile> finish() {
    if (!weights_.empty())
      note(context_, "other weights are not copied: {}", first_of(weights_, kMostNamed));
    if (!state_.empty())
      note(context_, "training state is not copied: {}", first_of(state_, kMostNamed));
    std::vector<CopiedFile> copies;
    copies.reserve(sources_.size());
    for (const auto& [name, from] : sources_) copies.push_back({name, from});
    return copies;
  }

 private:
  void add(const std::string& name, const std::string& path) {
    if (input_kind(path) == PathKind::kMissing) {
      throw Error(
          ErrorKind::kBadInput,
          "this symbolic link is broken, so it cannot be copied; download the file again, or "
          "remove the link",
          path);
    }
    const std::string& first = sources_.try_emplace(name, path).first->second;
    // A URL has no inode to compare.
    if (first != path && !is_same_file(first, path))
      note(context_, "{} is not copied, because {} has the same name", path, first);
  }

  bool all_files_;
  const Context& context_;
  std::vector<std::string> state_;
  std::unordered_set<std::string_view> read_;
  std::map<std::string, std::string> sources_;  // by name
  std::vector<std::string> weights_;
};

}  // namespace

std::optional<std::string> source_folder(const std::string& input) {
  if (input != "-" && !is_web(input) && input_kind(input) == PathKind::kFolder) {
    return path_in(input, "");
  }
  if (is_index_name(input)) return folder_of(input);
  return {};
}

std::optional<std::string> config_folder(const ModelFolderOptions& options) {
  if (!options.config_from) return {};
  const std::string& path = *options.config_from;
  if (std::optional<std::string> folder = path.empty() ? std::nullopt : source_folder(path))
    return folder;
  fail(ErrorKind::kUsage,
       "`ModelFolderOptions::config_from` takes a model's folder (local, hf:// or s3://), and {} "
       "is not one",
       quote(public_name(path)));
}

std::vector<CopiedFile> other_files(const ModelFolderOptions& options,
                                    const std::vector<Tensor>& tensors, const Context& context) {
  Collector collector(tensors, options.all_files, context);
  if (const std::optional<std::string> folder = config_folder(options))
    collector.borrow_from(*folder);
  for (const std::string& input : options.sources) {
    if (const std::optional<std::string> folder = source_folder(input)) {
      collector.walk(*folder, "", 0);
    }
  }
  return collector.finish();
}

}  // namespace tensorctl
