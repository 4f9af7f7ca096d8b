// Which files a path stands for.
#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "containers/zstd/frames.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/path_text.h"
#include "core/strings.h"
#include "detect.h"
#include "distributed/checkpoints.h"
#include "folders/shards.h"
#include "folders/training_state.h"
#include "folders/unread_files.h"
#include "raw/raw.h"
#include "raw/sidecar.h"
#include "store/store.h"

namespace tensorctl {
namespace {

// The tails that Hugging Face's libraries give to another copy of the same weights.
bool is_variant(std::string_view word) {
  for (const std::string_view precision : {"fp", "bf", "int"}) {
    if (word.starts_with(precision) && word.size() > precision.size() &&
        is_digit(word[precision.size()]))
      return true;
  }
  return word == "ema" || word == "non_ema" || word == "non-ema" || word == "ema_only";
}

// A file, index or shard of weights, taken apart so that copies of one model can be matched.
struct Weights {
  std::string model;
  // Lower is better: a plain file before a variant, then safetensors before .bin.
  std::pair<bool, bool> rank;
  std::string variant;
};

std::optional<Weights> as_weights(std::string name) {
  if (const auto shard = parse_shard_name(name)) name = shard->before + shard->after;
  const bool is_index = is_index_name(name);
  if (!is_index && !name.ends_with(".safetensors") && !name.ends_with(".bin")) return {};
  Weights weights;
  const std::vector<std::string_view> words = split(name, '.');
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if (i > 0 && is_variant(word)) {
      weights.variant = word;
    } else if (i > 0 && (word == "bin" || word == "safetensors")) {
      weights.rank.second = word == "bin";
    } else if (i == 0 || !is_index || (word != "index" && word != "json")) {
      weights.model += std::string(word) + ".";
    }
  }
  weights.rank.first = !weights.variant.empty();
  if (const size_t at = weights.model.find("pytorch_model"); at != std::string::npos) {
    weights.model.erase(at, std::string_view("pytorch_").size());
  }
  return weights;
}

class Walk {
 public:
  // The second try at a folder also takes pictures, runtimes' models and dumps.
  Walk(const ReadOptions& options, const Context& context, bool is_second_try)
      : is_second_try_(is_second_try),
        only_(options.format.empty() ? nullptr : &format_named(options.format)),
        options_(options),
        context_(context) {}

  // `folder` ends with a slash, and so does `prefix` unless it is empty.
  void walk(const std::string& folder, const std::string& prefix, size_t depth) {
    if (depth > kMaxNesting) {
      fail(ErrorKind::kLimit, "folders nest deeper than the limit of {}", kMaxNesting);
    }
    std::vector<FolderEntry> entries = list_inputs(folder);
    for (InputFile& file : take_checkpoints(folder, entries, options_, context_)) {
      // Accelerate's folder for a model is no part of its names.
      const bool is_unnamed = options_.model_only && prefix == "pytorch_model_fsdp_0/";
      file.prefix.insert(0, is_unnamed ? "" : prefix);
      file.relative = file.prefix + (file.join ? "model" : name_of(file.path));
      files.push_back(std::move(file));
    }
    if (options_.keeps_leftovers && !options_.consolidate)
      attempt(folder, [&] { check_ranks(folder, entries); });
    std::erase_if(entries, [](const FolderEntry& entry) { return entry.name.starts_with('.'); });
    find_external_data(folder, entries);
    std::erase_if(entries, [&](const FolderEntry& entry) {
      const std::string path = folder + entry.name;
      if (entry.is_folder || data_.contains(path)) return !entry.is_folder;
      if (is_wanted(path) ||
          (options_.all_files && options_.notes_unread_files && can_be_read(path)))
        return false;
      unread.push_back(path);
      return true;
    });
    std::sort(entries.begin(), entries.end(), [](const FolderEntry& a, const FolderEntry& b) {
      return natural_less(a.name, b.name);
    });
    if (!options_.all_files || !options_.keeps_leftovers) drop_copies(folder, entries);

    // Indexes are read first, because their shards sort before them.
    std::map<std::string, std::vector<InputFile>> indexes;
    for (const FolderEntry& entry : entries) {
      if (entry.is_folder || !is_index_name(entry.name)) continue;
      attempt(folder + entry.name,
              [&] { indexes[entry.name] = shards_of_index(folder + entry.name); });
      drop_if_stale(folder + entry.name, indexes[entry.name]);
      for (const InputFile& shard : indexes[entry.name]) {
        taken_.insert(shard.path);
        if (const auto name = parse_shard_name(shard.path)) indexed_[family_of(*name)] = entry.name;
      }
    }
    for (const FolderEntry& entry : entries) {
      const std::string path = folder + entry.name;
      if (entry.is_folder) {
        attempt(path, [&] { walk(path + "/", prefix + entry.name + "/", depth + 1); });
      } else if (indexes.contains(entry.name)) {
        add(std::move(indexes[entry.name]), folder, prefix);
      } else if (!taken_.contains(path)) {
        add(unindexed_files(path), folder, prefix);
      }
    }
  }

  std::vector<InputFile> files;
  std::vector<std::string> unread;

 private:
  static std::string family_of(const ShardName& name) { return name.before + "*" + name.after; }

  // transformers takes the plain file first, so an index that a later save left is harmless.
  void drop_if_stale(const std::string& index, std::vector<InputFile>& shards) const {
    const std::string plain = index.substr(0, index.rfind(".index."));
    const auto is_absent = [](const InputFile& shard) { return shard.fault.has_value(); };
    if (shards.empty() || !std::ranges::all_of(shards, is_absent) ||
        input_kind(plain) != PathKind::kFile)
      return;
    note(context_, "ignored {}, whose shards are missing; reading {} instead", index,
         name_of(plain));
    shards.clear();
  }

  static bool can_be_read(const std::string& path) {
    try {
      return !load(path, {.headers_only = true}).tensors.empty();
    } catch (const Error&) {
      return false;
    }
  }

  // What a file that no index names stands for: itself, its set, or nothing.
  std::vector<InputFile> unindexed_files(const std::string& path) {
    const std::optional<ShardName> shard = parse_shard_name(path);
    if (!shard) return {{.path = path}};
    if (const auto index = indexed_.find(family_of(*shard)); index != indexed_.end()) {
      const Error stray(ErrorKind::kBadInput,
                        fmt::format("{} does not name this shard, so it is no part of the model; "
                                    "remove it, or download the model again",
                                    index->second),
                        path);
      if (options_.keeps_leftovers) return {{.path = path, .fault = stray}};
      note(context_, "{}: {}", path, stray.cause());
      return {};
    }
    std::vector<InputFile> set = shards_of_set(*shard);
    for (const InputFile& file : set) taken_.insert(file.path);
    if (!taken_.contains(path)) return {{.path = path}};
    return set;
  }

  // External data may have any name, even that of a model.
  void find_external_data(const std::string& folder, const std::vector<FolderEntry>& entries) {
    const auto is_model = [](const FolderEntry& e) {
      return !e.is_folder && (e.name.ends_with(".onnx") || e.name.ends_with(".pte"));
    };
    const auto may_mislead = [&](const FolderEntry& e) {
      return !is_model(e) &&
             (e.is_folder || options_.notes_unread_files || is_wanted(folder + e.name));
    };
    if (std::none_of(entries.begin(), entries.end(), is_model) ||
        std::none_of(entries.begin(), entries.end(), may_mislead)) {
      return;
    }
    for (const FolderEntry& entry : entries) {
      if (!is_model(entry)) continue;
      try {
        for (const std::string& path :
             load(folder + entry.name, {.headers_only = true}).borrowed_files) {
          if (path != folder + entry.name) data_.insert(path);
        }
      } catch (const Error&) {
        // It is reported when the model itself is opened.
      }
    }
  }

  template <typename Step>
  void attempt(const std::string& path, const Step& step) {
    try {
      with_error_context(path, {}, step);
    } catch (const Error& error) {
      files.push_back({.path = path, .fault = error});
    }
  }

  void add(std::vector<InputFile> found, const std::string& folder, const std::string& prefix) {
    for (InputFile& file : found) {
      if (!added_.insert(file.path).second) continue;
      file.prefix = prefix;
      file.relative = prefix + file.path.substr(folder.size());
      files.push_back(std::move(file));
    }
  }

  bool is_wanted(const std::string& path) const {
    const std::string name = without_zstd_suffix(path);
    const Format* format = format_for_path(name);
    const bool is_bin = lower_case(name).ends_with(".bin");
    if (is_index_name(path)) {
      return only_ == nullptr ||
             path.find(only_->name == "torch" ? ".bin." : only_->name) != path.npos;
    }
    if (only_ != nullptr) {
      return format == only_ || (is_bin && (only_ == &kRawFormat || only_->name == "torch"));
    }
    if (format != nullptr) return !format->is_text && (is_second_try_ || !format->is_by_request);
    if (is_bin && is_second_try_) return options_.allows_dumps || has_magic_number(path, true);
    // .bin may be a checkpoint, or the bare data of some other format's file.
    return is_bin && (name_of(path).find("pytorch_model") != path.npos || has_sidecar(path) ||
                      has_magic_number(path));
  }

  void drop_copies(const std::string& folder, std::vector<FolderEntry>& entries) const {
    std::map<std::string, std::pair<Weights, std::string>> best;
    for (const FolderEntry& entry : entries) {
      const std::optional<Weights> weights =
          entry.is_folder ? std::nullopt : as_weights(entry.name);
      if (!weights) continue;
      const auto [place, is_new] = best.try_emplace(weights->model, *weights, entry.name);
      if (weights->rank < place->second.first.rank) place->second = {*weights, entry.name};
    }
    std::set<std::pair<std::string, std::pair<bool, bool>>> noted;
    std::erase_if(entries, [&](const FolderEntry& entry) {
      const std::optional<Weights> weights =
          entry.is_folder ? std::nullopt : as_weights(entry.name);
      if (!weights) return false;
      const auto& [winner, name] = best.at(weights->model);
      if (weights->rank == winner.rank) return false;
      if (noted.emplace(weights->model + weights->variant, weights->rank).second) {
        note(context_, "skipped {}{}, another copy of the weights in {}", folder, entry.name, name);
      }
      return true;
    });
  }

  bool is_second_try_;
  const Format* only_;
  const ReadOptions& options_;
  const Context& context_;
  std::unordered_set<std::string> taken_;       // shards that an index or a set has brought in
  std::unordered_set<std::string> added_;       // two indexes may name one file
  std::unordered_set<std::string> data_;        // files that hold another's data
  std::map<std::string, std::string> indexed_;  // the index of each family of shards
};

std::vector<InputFile> files_for(const std::string& path, const ReadOptions& options) {
  if (is_index_name(path) && options.format != "json") return shards_of_index(path);
  // As in llama.cpp, the first file of a split GGUF stands for them all.
  const std::optional<ShardName> shard = parse_shard_name(path);
  if (shard && shard->number == 1 && shard->count > 1 && shard->after == ".gguf") {
    return shards_of_set(*shard);
  }
  return {{.path = path}};
}

}  // namespace

std::vector<InputFile> find_inputs(const std::string& path, const ReadOptions& options,
                                   const Context& context) {
  if (const std::string name = public_name(path); name != path)
    return find_inputs(name, options, context);
  if (path == "-" || is_web(path) || input_kind(path) != PathKind::kFolder) {
    std::vector<InputFile> files = files_for(path, options);
    for (InputFile& file : files) file.relative = file.path.substr(folder_of(path).size());
    return files;
  }
  const std::string folder = path_in(path, "");
  const auto walked = [&](bool is_second_try) {
    Walk walk(options, context, is_second_try);
    with_error_context(path, {}, [&] { walk.walk(folder, "", 0); });
    return walk;
  };
  Walk walk = [&] {
    Walk first = walked(false);
    return first.files.empty() ? walked(true) : std::move(first);
  }();
  std::sort(walk.unread.begin(), walk.unread.end(), natural_less);
  const bool has_joined =
      std::ranges::any_of(walk.files, [](const InputFile& file) { return file.join != nullptr; });
  if (!options.all_files && (options.model_only || (options.consolidate && has_joined))) {
    keep_model_files(folder, walk.files, context);
  }
  if (options.model_only && !options.all_files) {
    with_error_context(path, {}, [&] {
      refuse_zero_partitions(walk.files);
      if (options.for_model_folder) require_one_model(folder, walk.files, context);
    });
  }
  if (options.notes_unread_files)
    note_unread_files(path, std::move(walk.unread), walk.files, context);
  if (walk.files.empty()) {
    throw error_with(ErrorKind::kBadInput,
                     say("the folder has no tensor files; text and headerless files are taken only "
                         "by name, or with `ReadOptions::format`"),
                     path);
  }
  return std::move(walk.files);
}

}  // namespace tensorctl
