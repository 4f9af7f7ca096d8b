// DeepSpeed ZeRO. The float32 weights are in the optimizer's files: each group of parameters end to
// end, and cut among the ranks. The model's files have their names and shapes.
#include <algorithm>
#include <map>
#include <set>

#include "common/reading.h"
#include "core/checked.h"
#include "core/dtype_table.h"
#include "core/json.h"
#include "core/strings.h"
#include "core/tensor.h"
#include "distributed/checkpoints.h"
#include "pipeline/ranges.h"
#include "tensorctl/metadata.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

constexpr std::string_view kModule = "module.";  // before the names of the model's state dict

// A rank's file, as flattened.
class ZeroFile {
 public:
  ZeroFile(std::string path, Bundle bundle) : path_(std::move(path)), bundle_(std::move(bundle)) {
    for (const Tensor& tensor : bundle_.tensors) by_name_[tensor.name] = tensor;
  }

  const std::string& path() const { return path_; }
  const Bundle& bundle() const { return bundle_; }

  const Tensor* find(const std::string& name) const {
    const auto found = by_name_.find(name);
    return found != by_name_.end() ? &found->second : nullptr;
  }

  // The entries of a dict of plain values, in order.
  std::vector<MetadataEntry> entries_of(const std::string& dict) const {
    std::vector<MetadataEntry> entries;
    for (const MetadataEntry& entry : bundle_.metadata) {
      if (entry.key.starts_with(dict + "."))
        entries.push_back({entry.key.substr(dict.size() + 1), entry.value, entry.is_json});
    }
    return entries;
  }

  // A number, or a list of them. Empty if the key is absent.
  std::vector<int64_t> counts(const std::string& key) const {
    const MetadataEntry* entry = find_metadata(bundle_, key);
    if (entry == nullptr) return {};
    const JsonDocument value(entry->value, key);
    if (value.root().type() != JsonType::kArray) return {value.root().count(key)};
    std::vector<int64_t> numbers;
    value.root().for_each_item(key, [&](Json item) { numbers.push_back(item.count(key)); });
    return numbers;
  }

 private:
  std::string path_;
  Bundle bundle_;
  std::map<std::string, Tensor> by_name_;
};

Shape shape_in(const MetadataEntry& entry) {
  return JsonDocument(entry.value, "a parameter's shape").root().shape("a parameter's shape");
}

// Parameters are recorded by their path in the model, from which state_dict() drops the wrappers.
std::string state_dict_name(std::string name) {
  constexpr std::string_view kWrapper = "_checkpoint_wrapped_module.";
  for (size_t at = 0; (at = name.find(kWrapper, at)) != name.npos;) name.erase(at, kWrapper.size());
  return name;
}

// The files whose names end so, by rank from 0, with none missing below the highest or `least`.
std::vector<std::string> by_rank(const std::string& folder, const std::vector<std::string>& names,
                                 std::string_view ending, int64_t least = 0) {
  constexpr std::string_view kWord = "zero_pp_rank_";
  std::vector<std::string> files;
  for (const std::string& name : names) {
    if (name.ends_with(ending) && name.find(kWord) != name.npos) files.push_back(name);
  }
  const std::string lead = files.empty() ? "" : files[0].substr(0, files[0].find(kWord));
  for (int64_t rank = 0; rank < std::max(least, std::ssize(files)); ++rank) {
    const std::string name = fmt::format("{}{}{}_mp_rank_00{}", lead, kWord, rank, ending);
    if (rank >= std::ssize(files) || files[rank] != name)
      fail_missing_rank(folder + name, rank, "DeepSpeed ZeRO");
  }
  return files;
}

class ZeroJoiner {
 public:
  ZeroJoiner(const std::string& folder, const std::vector<std::string>& names,
             const ReadOptions& options, const Context& context)
      : origin_(std::make_shared<Origin>(Origin{.file = folder})) {
    const auto read = [&](const std::vector<std::string>& some) {
      std::vector<Bundle> bundles = read_ranks(folder, some, options, context);
      std::vector<ZeroFile> files;
      files.reserve(some.size());
      for (size_t i = 0; i < some.size(); ++i)
        files.emplace_back(folder + some[i], std::move(bundles[i]));
      return files;
    };
    optimizers_ = read(by_rank(folder, names, "_optim_states.pt", 1));
    const ZeroFile& first = optimizers_[0];
    const std::vector<int64_t> counts = first.counts("optimizer_state_dict.partition_count");
    is_stage_3_ = first.find("optimizer_state_dict.fp32_flat_groups.0") != nullptr;
    const int64_t count = counts.empty() ? 0 : std::ranges::max(counts);
    by_rank(folder, names, "_optim_states.pt", count);
    if (count != ranks()) {
      throw Error(ErrorKind::kBadInput,
                  fmt::format("its partition_count is {}, but there are files of {} ranks; remove "
                              "those of another save",
                              count, ranks()),
                  first.path());
    }
    refuse_repeats(context);
    models_ = read(is_stage_3_ ? by_rank(folder, names, "_model_states.pt", count)
                               : std::vector<std::string>{"mp_rank_00_model_states.pt"});
  }

  Bundle join(const Context& context) {
    with_error_context(models_[0].path(), {}, [&] {
      add_trained();
      add_frozen();
      add_buffers();
      add_ties();
    });
    return in_module_order(context);
  }

 private:
  int64_t ranks() const { return std::ssize(optimizers_); }

  const Tensor* in_module(const std::string& name) const {
    return models_[0].find(std::string(kModule) + name);
  }

  std::optional<Tensor> group_of(const ZeroFile& file, size_t group) const {
    const Tensor* found = file.find(
        fmt::format("optimizer_state_dict.{}.{}",
                    is_stage_3_ ? "fp32_flat_groups" : "single_partition_of_fp32_groups", group));
    if (found == nullptr) return {};
    if (found->dtype.name() != "float32")
      throw Error(ErrorKind::kUnsupported,
                  "its weights are not float32, so join them with zero_to_fp32.py", file.path(),
                  found->name);
    return logical(*found);
  }

  // A file does not say which rank's it is. But trained weights do not repeat, unless they are all
  // one value, so two that start alike are copies. Untrained layers do, but under other names.
  void refuse_repeats(const Context& context) const {
    constexpr int64_t kCompared = 256;
    std::map<std::pair<std::string, std::vector<uint32_t>>, std::string> paths;
    for (const ZeroFile& file : optimizers_) {
      const std::optional<Tensor> group = group_of(file, 0);
      if (!group || group->shape.size() != 1) continue;
      std::vector<uint32_t> start(std::min(kCompared, group->shape[0]));
      read_into(repack(*group, {.slice = {{.stop = std::ssize(start)}}}),
                std::as_writable_bytes(std::span(start)), context);
      const auto slices = file.entries_of("optimizer_state_dict.param_slice_mappings");
      const auto [first, is_new] =
          paths.try_emplace({slices.empty() ? "" : slices[0].key, start}, file.path());
      if (is_new || std::set(start.begin(), start.end()).size() < 3) continue;
      throw Error(ErrorKind::kBadInput,
                  fmt::format("it has the same weights as {}, so it is a copy of that rank; fetch "
                              "this rank's own file",
                              first->second),
                  file.path());
    }
  }

  [[noreturn]] static void fail_misfit() {
    fail(ErrorKind::kBadInput,
         "its param_shapes do not fit the weights in the optimizer's files; they are from "
         "different saves, or from an optimizer that only zero_to_fp32.py can join");
  }

  static PayloadPtr cut(const PayloadPtr& flat, int64_t offset, int64_t size) {
    if (checked_add(offset, size) > flat->size()) fail_misfit();
    return subrange(flat, {offset, size});
  }

  void add(const std::string& path, const DType& dtype, const Shape& shape, PayloadPtr payload) {
    const std::string name = state_dict_name(path);
    Tensor tensor{name,    dtype, shape, Layout::row_major(shape.size()), {}, std::move(payload),
                  origin_, true};
    if (tensor.payload->size() != checked_nbytes(tensor)) fail_misfit();
    joined_[name] = std::move(tensor);
  }

  // Stage 3 pads each parameter to a multiple of the ranks, and gives each rank an equal part.
  // `offset` is in each rank's bytes, and moves past the part.
  void add_from_all(const std::string& name, const DType& dtype, const Shape& shape,
                    const std::vector<PayloadPtr>& flats, int64_t& offset) {
    const int64_t part = checked_mul(ceil_div(element_count(shape), ranks()), dtype.row().width());
    int64_t left = checked_mul(element_count(shape), dtype.row().width());
    std::vector<PayloadPtr> parts;
    for (const PayloadPtr& flat : flats) {
      parts.push_back(cut(flat, offset, std::min(part, left)));
      left -= parts.back()->size();
    }
    offset = checked_add(offset, part);
    add(name, dtype, shape, piecewise(std::move(parts)));
  }

  void add_trained() {
    if (models_[0].entries_of("param_shapes.0").empty() &&
        models_[0].entries_of("param_shapes.1").empty())
      fail_misfit();
    is_stage_3_ ? add_stage_3() : add_groups();
  }

  // Its flat groups need not be the model's groups, so both are taken end to end.
  void add_stage_3() {
    std::vector<PayloadPtr> flats;
    for (const ZeroFile& file : optimizers_) {
      std::vector<PayloadPtr> groups;
      while (const std::optional<Tensor> group = group_of(file, groups.size()))
        groups.push_back(payload_of(*group));
      flats.push_back(piecewise(std::move(groups)));
    }
    int64_t offset = 0;
    for (const MetadataEntry& entry : models_[0].entries_of("param_shapes")) {
      add_from_all(entry.key.substr(entry.key.find('.') + 1), builtin_dtype("float32"),
                   shape_in(entry), flats, offset);
    }
    if (std::ranges::any_of(flats, [&](const PayloadPtr& flat) { return flat->size() != offset; }))
      fail_misfit();
  }

  // Stages 1 and 2 pad each group to a multiple of twice the ranks.
  void add_groups() {
    constexpr int64_t kWidth = sizeof(float);
    for (size_t group = 0; group_of(optimizers_[0], group); ++group) {
      std::vector<PayloadPtr> parts;
      for (const ZeroFile& file : optimizers_) {
        const std::optional<Tensor> part = group_of(file, group);
        if (!part) fail_misfit();
        parts.push_back(payload_of(*part));
      }
      const PayloadPtr flat = piecewise(std::move(parts));
      const std::vector<int64_t> paddings = optimizers_[0].counts(
          fmt::format("optimizer_state_dict.param_alignment_paddings.{}", group));
      int64_t offset = 0;
      size_t index = 0;
      for (const MetadataEntry& entry :
           models_[0].entries_of(fmt::format("param_shapes.{}", group))) {
        const Shape shape = shape_in(entry);
        const int64_t size = checked_mul(element_count(shape), kWidth);
        add(entry.key, builtin_dtype("float32"), shape, cut(flat, offset, size));
        offset = checked_add(offset + size,
                             checked_mul(index < paddings.size() ? paddings[index] : 0, kWidth));
        ++index;
      }
      if (round_up(offset, 2 * ranks() * kWidth) != round_up(flat->size(), 2 * ranks() * kWidth))
        fail_misfit();
    }
    if (joined_.size() != models_[0].entries_of("param_shapes").size()) fail_misfit();
  }

  // They keep their dtype.
  void add_frozen() {
    for (const MetadataEntry& entry : models_[0].entries_of("frozen_param_shapes")) {
      std::vector<PayloadPtr> fragments;
      const Tensor* first = models_[0].find("frozen_param_fragments." + entry.key);
      for (const ZeroFile& file : models_) {
        const Tensor* fragment = file.find("frozen_param_fragments." + entry.key);
        if (fragment == nullptr || fragment->dtype != first->dtype || fragment->dtype.bits() < 8) {
          throw Error(ErrorKind::kBadInput,
                      "this rank has no usable fragment of the frozen parameter; its file is from "
                      "another save",
                      file.path(), entry.key);
        }
        fragments.push_back(payload_of(logical(*fragment)));
      }
      int64_t offset = 0;
      is_stage_3_ ? add_from_all(entry.key, first->dtype, shape_in(entry), fragments, offset)
                  : add(entry.key, first->dtype, shape_in(entry), fragments[0]);
    }
  }

  void add_buffers() {
    const MetadataEntry* names = find_metadata(models_[0].bundle(), "buffer_names");
    if (names == nullptr) return;
    JsonDocument(names->value, "buffer_names").root().for_each_item("buffer_names", [&](Json item) {
      const std::string name = state_dict_name(std::string(item.string("a buffer's name")));
      const Tensor* found = in_module(name);
      if (found == nullptr) return;
      const Tensor buffer =
          found->dtype.kind() == DTypeKind::kFloat
              ? cast(logical(*found), builtin_dtype("float32"), {Overflow::kAllow})
              : logical(*found);
      add(name, buffer.dtype, buffer.shape, payload_of(buffer));
    });
  }

  void add_ties() {
    for (const MetadataEntry& entry : models_[0].entries_of("shared_params")) {
      std::vector<std::string> pair = {entry.key, entry.value};
      if (entry.is_json) {  // older versions have a list of pairs
        pair.clear();
        JsonDocument(entry.value, "shared_params")
            .root()
            .for_each_item("shared_params",
                           [&](Json name) { pair.emplace_back(name.string("a tied name")); });
      }
      if (pair.size() == 2) tie(state_dict_name(pair[0]), state_dict_name(pair[1]));
    }
    // shared_params lacks those of a layer that the model holds under two names.
    for (const Tensor& tensor : models_[0].bundle().tensors) {
      const std::string first = tensor.origin().alias_of.value_or("");
      if (!tensor.name.starts_with(kModule) || !first.starts_with(kModule)) continue;
      const std::string name = tensor.name.substr(kModule.size());
      if (!joined_.contains(name)) tie(name, first.substr(kModule.size()));
    }
  }

  void tie(const std::string& name, const std::string& first) {
    if (name == first) return;
    if (!joined_.contains(first)) {
      // exclude_frozen_parameters removes only the first name of a tie from the module.
      if (in_module(first) == nullptr) excluded_.insert(name);
      return;
    }
    Tensor alias = joined_.at(first);
    alias.name = name;
    alias.own_origin().alias_of = first;
    joined_[name] = std::move(alias);
  }

  // What only the module has, as stage 1's frozen parameters, is taken from there.
  Bundle in_module_order(const Context& context) {
    Bundle bundle;
    std::vector<std::string> unjoined;
    for (Tensor tensor : models_[0].bundle().tensors) {
      if (!tensor.name.starts_with(kModule)) continue;
      tensor.name.erase(0, kModule.size());
      if (auto joined = joined_.extract(tensor.name)) {
        bundle.tensors.push_back(std::move(joined.mapped()));
        continue;
      }
      if (excluded_.contains(tensor.name)) continue;
      tensor.source = origin_;
      tensor.device = {};
      if (is_stage_3_ && tensor.shape == Shape{0})
        mark_unreadable(tensor, "no rank has values under this name");
      unjoined.push_back(quote(tensor.name));
      bundle.tensors.push_back(std::move(tensor));
    }
    if (!unjoined.empty() && !joined_.empty()) {
      note(
          context,
          "{}: the optimizer's weights include {}, which the model lacks, and not {}; if these are "
          "the same weights, keep the optimizer's",
          origin_->file, quote(joined_.begin()->first), first_of(unjoined, 3));
    }
    for (auto& [name, tensor] : joined_) bundle.tensors.push_back(std::move(tensor));
    return bundle;
  }

  std::shared_ptr<const Origin> origin_;
  std::vector<ZeroFile> optimizers_;  // by rank
  std::vector<ZeroFile> models_;      // by rank in stage 3, and otherwise one
  bool is_stage_3_ = false;
  std::map<std::string, Tensor> joined_;
  std::set<std::string> excluded_;
};

}  // namespace

Bundle join_zero(const std::string& folder, const std::vector<std::string>& names,
                 const ReadOptions& options, const Context& context) {
  for (const std::string& name : names) {
    const char* kind = name.find("expert_") != name.npos || name.starts_with("expp_") ? "expert"
                       : name.starts_with("layer_")                                   ? "pipeline"
                       : name.find("mp_rank_00_") == name.npos                        ? "tensor"
                                                                                      : nullptr;
    if (kind == nullptr) continue;
    throw Error(ErrorKind::kUnsupported,
                fmt::format("this DeepSpeed ZeRO checkpoint also has {} parallelism, which cannot "
                            "be joined; use DeepSpeed's ds_to_universal.py",
                            kind),
                folder + name);
  }
  return ZeroJoiner(folder, names, options, context).join(context);
}

}  // namespace tensorctl
