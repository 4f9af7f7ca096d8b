// Telling distributed checkpoints from the names of their files.
#include "distributed/checkpoints.h"

#include <algorithm>
#include <map>

#include "common/word_lists.h"
#include "core/fail.h"
#include "core/limits.h"
#include "core/strings.h"
#include "distributed/ranks.h"
#include "folders/training_state.h"
#include "store/store.h"
#include "tensorctl/metadata.h"

namespace tensorctl {
namespace {

using Names = std::vector<std::string>;
using Entries = std::vector<FolderEntry>;

template <typename Test>
Names take_files(Entries& entries, const Test& test) {
  Names names;
  std::erase_if(entries, [&](const FolderEntry& entry) {
    if (entry.is_folder || !test(entry.name)) return false;
    names.push_back(entry.name);
    return true;
  });
  std::ranges::sort(names, natural_less);
  return names;
}

template <typename Test>
bool has_file(const Entries& entries, const Test& test) {
  return std::ranges::any_of(
      entries, [&](const FolderEntry& entry) { return !entry.is_folder && test(entry.name); });
}

bool is_dcp_metadata(const std::string& name) {
  return name == ".metadata" || (name.starts_with("__") && name.ends_with(".metadata"));
}

bool is_dcp_safetensors(const std::string& name) {
  return name.starts_with("shard-") && name.find("-model-") != name.npos &&
         name.ends_with(".safetensors");
}

bool is_zero_file(const std::string& name) {
  return name.ends_with("_model_states.pt") || name.ends_with("-model_states.pt") ||
         name.ends_with("_optim_states.pt");
}

// The subfolder that a file such as DeepSpeed's "latest" names; empty if there is no such file.
std::string named_subfolder(const std::string& path) {
  if (input_kind(path) != PathKind::kFile) return {};
  const std::string name(trim(open_source(path)->peek(kMaxNameBytes)));
  return name.find_first_of(std::string_view("/\0", 2)) == name.npos && name != ".." ? name : "";
}

// A file name with a rank's number in it.
struct RankName {
  std::string before;
  int64_t rank = 0;
  std::string after;
};

// The number follows the last "rank", or else is the name's last.
std::optional<RankName> parse_rank_name(const std::string& name) {
  constexpr std::string_view kDigits = "0123456789";
  const size_t word = name.rfind("rank");
  const size_t digit =
      word != name.npos ? name.find_first_of(kDigits, word) : name.find_last_of(kDigits);
  if (digit == name.npos || !ends_with_any(name, ".pt .pth .bin .ckpt")) return {};
  const size_t begin = name.find_last_not_of(kDigits, digit) + 1;
  const size_t end = name.find_first_not_of(kDigits, digit);
  const std::optional<int64_t> rank = parse_integer(name.substr(begin, end - begin));
  return rank ? std::optional(RankName{name.substr(0, begin), *rank, name.substr(end)})
              : std::nullopt;
}

// verl's names say how many ranks there were.
void check_world_size(const std::string& folder, const std::map<int64_t, std::string>& files) {
  constexpr std::string_view kWord = "world_size_";
  const RankName name = parse_rank_name(files.begin()->second).value();
  const size_t at = name.before.find(kWord);
  if (at == name.before.npos) return;
  const int64_t count =
      parse_integer(split(std::string_view(name.before).substr(at + kWord.size()), '_')[0])
          .value_or(0);
  for (int64_t rank = 0; rank < count; ++rank) {
    if (!files.contains(rank))
      fail_missing_rank(folder + name.before + std::to_string(rank) + name.after, rank, "DTensor");
  }
}

bool holds_pieces(const std::string& path) {
  try {
    return std::ranges::any_of(
        load(path, {.headers_only = true}).tensors,
        [](const Tensor& tensor) { return tensor.origin().piece.has_value(); });
  } catch (const Error&) {
    return false;  // it is reported when the file is opened in earnest
  }
}

void take_dtensors(const std::string& folder, Entries& entries, const ReadOptions& options,
                   std::vector<InputFile>& found) {
  std::map<std::string, std::map<int64_t, std::string>> families;
  for (const FolderEntry& entry : entries) {
    if (const auto name = entry.is_folder ? std::nullopt : parse_rank_name(entry.name)) {
      families[name->before + "*" + name->after][name->rank] = entry.name;
    }
  }
  for (const auto& members : families) {
    const std::string& family = members.first;
    const std::map<int64_t, std::string>& files = members.second;
    const bool is_state = is_training_state_file(files.begin()->second);
    if (is_state && !options.all_files) continue;
    // Rank 0 may hold all of a small tensor, but then the last holds an empty piece.
    const bool has_pieces = holds_pieces(folder + files.rbegin()->second) ||
                            holds_pieces(folder + files.begin()->second);
    if (!has_pieces && (!is_state || files.size() == 1)) continue;
    Names names = take_files(entries, [&](const std::string& name) {
      const std::optional<RankName> parsed = parse_rank_name(name);
      return parsed && parsed->before + "*" + parsed->after == family;
    });
    if (!has_pieces) {  // each rank's own state, under the same names
      for (const std::string& name : names)
        found.push_back({.path = folder + name, .prefix = name.substr(0, name.rfind('.')) + "/"});
      continue;
    }
    const auto join = [folder, names = std::move(names), files](const ReadOptions& read,
                                                                const Context& context) {
      check_world_size(folder, files);
      return join_dtensors(folder, names, read, context);
    };
    found.push_back({.path = folder,
                     .prefix = is_state ? family.substr(0, family.find_first_of("_*")) + "/" : "",
                     .join = join});
  }
}

bool is_zero_partition_file(const std::string& name) {
  return name.find("zero_pp_rank_") != name.npos && name.ends_with("_optim_states.pt");
}

// DeepSpeed without ZeRO has only a model's file, and that is whole.
bool holds_zero(const std::string& folder, const Entries& entries) {
  constexpr std::string_view kModel = "mp_rank_00_model_states.pt";
  if (has_file(entries, [](const std::string& name) {
        return is_zero_file(name) && name.find("zero_pp_rank_") != name.npos;
      }))
    return true;
  if (!has_file(entries, [&](const std::string& name) { return name == kModel; })) return false;
  return metadata_integer(load(folder + std::string(kModel), {.headers_only = true}),
                          "ds_config.zero_optimization.stage") > 0;
}

void take_ranks(const std::string& folder, Entries& entries, const ReadOptions& options,
                std::vector<InputFile>& found) {
  if (holds_zero(folder, entries)) {
    const auto join = [folder, names = take_files(entries, is_zero_file)](const ReadOptions& read,
                                                                          const Context& context) {
      return join_zero(folder, names, read, context);
    };
    found.push_back({.path = folder, .join = join});
  }
  take_dtensors(folder, entries, options, found);
}

// DeepSpeed and Megatron keep each save in a subfolder, and name the current one in a file.
std::vector<InputFile> take_latest(const std::string& folder, const ReadOptions& options,
                                   const Context& context) {
  std::string name = named_subfolder(folder + "latest_checkpointed_iteration.txt");
  if (const std::optional<int64_t> iteration = parse_integer(name))
    name = fmt::format("iter_{:07}", *iteration);
  const bool is_megatron =
      !name.empty() && input_kind(folder + name + "/.metadata") == PathKind::kFile;
  if (!is_megatron) name = options.consolidate ? named_subfolder(folder + "latest") : "";
  if (name.empty() || name == ".") return {};
  if (input_kind(folder + name) != PathKind::kFolder) {
    if (!name.starts_with("global_step")) return {};
    fail(ErrorKind::kBadInput,
         "its file 'latest' names the subfolder {}, which is missing; name the save that you want",
         quote(name));
  }
  Entries entries = list_inputs(folder + name + "/");
  if (!is_megatron && !holds_zero(folder + name + "/", entries)) return {};
  if (is_megatron)
    note(context, "{}{} has Megatron's names and stacked layers, so it is no transformers model",
         folder, name);
  return take_checkpoints(folder + name + "/", entries, options, context);
}

}  // namespace

void refuse_zero_partitions(const std::vector<InputFile>& files) {
  if (std::ranges::none_of(
          files, [](const InputFile& file) { return is_zero_partition_file(name_of(file.path)); }))
    return;
  throw error_with(
      ErrorKind::kUnsupported,
      say("this is a DeepSpeed ZeRO checkpoint, whose weights are spread over its ranks' files; ") +
          how_to_join());
}

void check_ranks(const std::string& folder, Entries entries) {
  std::vector<InputFile> found;
  take_ranks(folder, entries, {}, found);
  for (const InputFile& file : found) {
    try {
      file.join({}, {});
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kBadInput) throw;  // what only cannot be joined is no fault
    }
  }
}

std::vector<InputFile> take_checkpoints(const std::string& folder, Entries& entries,
                                        const ReadOptions& options, const Context& context) {
  std::vector<InputFile> found = take_latest(folder, options, context);
  if (!found.empty()) {
    entries.clear();
    return found;
  }
  const auto add = [&](auto join) { found.push_back({.path = folder, .join = std::move(join)}); };
  const auto is_pickle = [&](const std::string& name) {
    return is_dcp_metadata(name) && open_source(folder + name)->peek(1) == "\x80";
  };
  if (options.format.empty() &&
      (!take_files(entries, is_distcp).empty() || has_file(entries, is_pickle))) {
    add([folder, names = take_files(entries, is_dcp_metadata)](
            const ReadOptions&, const Context& within) { return join_dcp(folder, names, within); });
  }
  if ((options.format.empty() || options.consolidate) && has_file(entries, is_dcp_safetensors)) {
    add([folder, names = take_files(entries, is_dcp_safetensors)](const ReadOptions&,
                                                                  const Context& within) {
      return join_dcp_safetensors(folder, names, within);
    });
  }
  if (options.consolidate) take_ranks(folder, entries, options, found);
  return found;
}

std::vector<Bundle> read_ranks(const std::string& folder, const Names& names,
                               const ReadOptions& options, const Context& context) {
  std::vector<InputFile> files;
  files.reserve(names.size());
  for (const std::string& name : names) files.push_back({.path = folder + name});
  Context quiet = context;
  quiet.on_note = nullptr;
  std::vector<Bundle> ranks;
  open_inputs(
      files, {.expand = options.expand, .verify_storages = options.verify_storages},
      [&](size_t, OpenedInput& opened) {
        if (opened.error) throw Error(*opened.error);
        ranks.push_back(std::move(opened.first_part));
      },
      quiet);
  return ranks;
}

void fail_missing_rank(const std::string& path, int64_t rank, std::string_view checkpoint) {
  throw Error(
      ErrorKind::kBadInput,
      fmt::format(
          "rank {} of this {} checkpoint is missing; copy its file from the machine that saved it",
          rank, checkpoint),
      path);
}

}  // namespace tensorctl
