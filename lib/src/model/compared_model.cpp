#include "model/compared_model.h"

#include <algorithm>

#include "core/fail.h"

namespace tensorctl {
namespace {

constexpr size_t kShardsAtOnce = 4;  // which are opened side by side

bool is_shard(const InputFile& file) { return !file.index.empty() || shard_set_of(file.path); }

}  // namespace

ComparedModel::ComparedModel(const std::string& text, ReadOptions options,
                             const std::optional<DequantizeOptions>& dequantize, Context context)
    : options_(std::move(options)), context_(std::move(context)) {
  const PathAndGlob named = split_path_and_glob(text);
  path_ = named.path;
  if (named.glob) glob_ = Selection({*named.glob}, {});
  if (dequantize) dequantizer.emplace(*dequantize, context_);
  options_.notes_unread_files = options_.allows_dumps = true;
  files_ = find_inputs(path_, options_, context_);
  files_at_once_ =
      !dequantizer && std::ranges::all_of(files_, is_shard) ? kShardsAtOnce : files_.size();
}

Bundle ComparedModel::read(size_t wanted) {
  const bool is_first = next_ == 0;
  std::vector<Bundle> groups;
  for (size_t held = 0; held < wanted && !is_finished(); held += groups.back().tensors.size())
    groups.push_back(read_files());
  Bundle bundle = merge(std::move(groups));
  if (!is_first || !is_finished()) check_names_are_new(bundle.tensors);
  quantization = {};
  quantization.collect(bundle.tensors);
  if (dequantizer) dequantizer->collect(bundle);
  if (glob_) glob_->filter(bundle.tensors);
  if (glob_ && is_finished()) with_error_context(path_, {}, [&] { glob_->require_matches(); });
  return bundle;
}

Bundle ComparedModel::read_files() {
  std::vector<InputFile> files;  // moved here, so that the index's names are freed as it is read
  while (files.size() < files_at_once_ && !is_finished())
    files.push_back(std::move(files_[next_++]));
  return load_inputs(files, options_, context_);
}

void ComparedModel::check_names_are_new(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) {
    if (earlier_names_.insert(std::hash<std::string>()(tensor.name)).second) continue;
    throw Error(ErrorKind::kBadInput,
                "the name is also in an earlier shard, but names must be unique; compare the "
                "shards one by one",
                tensor.origin().file, tensor.name);
  }
}

}  // namespace tensorctl
