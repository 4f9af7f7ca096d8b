#include "outputs/model_tensors.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/checked.h"
#include "core/strings.h"
#include "store/json_file.h"
#include "store/store.h"

namespace tensorctl {
namespace {

// The tensors that share their elements, for each name that they go by.
std::map<std::string, std::vector<const Tensor*>> ties_in(const std::vector<Tensor>& tensors) {
  std::map<std::string, std::vector<const Tensor*>> ties;
  for (const Tensor& tensor : tensors) {
    if (tensor.origin().alias_of) ties[*tensor.origin().alias_of] = {};
  }
  for (const Tensor& tensor : tensors) {
    const auto found = ties.find(tensor.origin().alias_of.value_or(tensor.name));
    if (found != ties.end()) found->second.push_back(&tensor);
  }
  return ties;
}

// Lower is better: transformers keeps the shared or the input embedding, and never the head.
int tie_rank(const Tensor* tensor) {
  const std::string name = "." + tensor->name;
  if (name.ends_with(".shared.weight")) return 0;
  for (const std::string_view head : {"head.", ".decoder.weight", ".decoder.bias", ".output.",
                                      "proj_out.", "embed_out.", "projector."}) {
    if (name.find(head) != name.npos) return 2;
  }
  return 1;
}

// transformers would then give the missing head random values, with only a warning.
void refuse_if_untied(const Tensor& dropped, const std::optional<std::string>& config_from) {
  const bool borrows = config_from && input_kind(*config_from + "config.json") == PathKind::kFile;
  if (!borrows && is_anonymous(dropped.origin().file)) return;
  const std::string path =
      (borrows ? *config_from : folder_of(dropped.origin().file)) + "config.json";
  if (input_kind(path) != PathKind::kFile) return;
  const JsonDocument config = with_error_context(path, {}, [&] {
    return read_python_json_file(*open_source(path), "the model's configuration");
  });
  const std::optional<Json> ties = config.root().member("tie_word_embeddings");
  if (!ties || ties->dump() != "false") return;
  throw error_with(ErrorKind::kUsage,
                   say("tie_word_embeddings is false, so a loader would not restore {}; set that "
                       "to true, or leave out `ModelOutput::tied_once`",
                       quote(dropped.name)),
                   path);
}

size_t drop_tied_names(ModelPart& part, const std::optional<std::string>& config_from,
                       const Context& context) {
  std::set<std::string> dropped;
  for (const auto& [name, members] : ties_in(part.bundle.tensors)) {
    const Tensor* kept = *std::ranges::min_element(members, {}, tie_rank);
    for (const Tensor* tensor : members) {
      if (tensor == kept) continue;
      if (tie_rank(tensor) > tie_rank(kept)) refuse_if_untied(*tensor, config_from);
      note(context, "{} is written only as {}, to which it is tied", quote(tensor->name),
           quote(kept->name));
      dropped.insert(tensor->name);
    }
  }
  return std::erase_if(part.bundle.tensors,
                       [&](const Tensor& tensor) { return dropped.contains(tensor.name); });
}

}  // namespace

void drop_training_state(ModelBatch& batch, const Context& context) {
  // A step count or a seed lies beside the state dicts.
  const auto is_state = [](const Tensor& tensor, bool has_state_dict) {
    return tensor.origin().is_training_state ||
           (has_state_dict && tensor.origin().state_dict == "" && tensor.shape.empty());
  };
  for (ModelPart& part : batch) {
    std::vector<Tensor>& tensors = part.bundle.tensors;
    const bool has_state_dict = std::ranges::any_of(tensors, [](const Tensor& t) {
      return !t.origin().is_training_state && !t.origin().state_dict.value_or("").empty();
    });
    // A torch.distributed.checkpoint's plain values are all for resuming.
    if (!tensors.empty() && tensors[0].origin().state_dict) part.bundle.metadata.clear();
    const auto test = [&](const Tensor& tensor) { return is_state(tensor, has_state_dict); };
    const auto first = std::ranges::find_if(tensors, test);
    if (first == tensors.end() || std::ranges::all_of(tensors, test)) continue;
    const std::string example = first->name;
    const auto count = static_cast<int64_t>(std::erase_if(tensors, test));
    note(context,
         "{}: left out as training state: {}, such as {}; pass `ReadOptions::all_files` to include "
         "it",
         part.file->path, counted(count, "tensor"), quote(example));
  }
}

void unwrap_state_dict(ModelPart& part, const Context& context) {
  std::set<std::string> dicts;
  for (const Tensor& tensor : part.bundle.tensors) {
    if (!tensor.origin().is_training_state) dicts.insert(tensor.origin().state_dict.value_or(""));
  }
  if (dicts.size() > 1) {
    throw error_with(
        ErrorKind::kUsage,
        say("it has tensors both in {} and {}; choose the model with `ModelSource::include` or "
            "`ModelSource::exclude`, or keep all under their full names with "
            "`ReadOptions::all_files`",
            quote(*dicts.rbegin() + "*"),
            dicts.begin()->empty() ? "at its top level" : "in " + quote(*dicts.begin() + "*")),
        part.file->path);
  }
  if (dicts.empty() || dicts.begin()->empty()) return;
  std::vector<Tensor>& tensors = part.bundle.tensors;
  const std::string& folder = part.file->prefix;
  std::string way = *dicts.begin();
  // What DistributedDataParallel and torch.compile add.
  for (const char* wrapper : {"_orig_mod.", "module.", "_orig_mod."}) {
    if (std::ranges::all_of(tensors, [&](const Tensor& tensor) {
          return tensor.name.starts_with(folder + way + wrapper);
        }))
      way += wrapper;
  }
  for (Tensor& tensor : tensors) {
    if (tensor.name.starts_with(folder + way)) tensor.name.erase(folder.size(), way.size());
  }
  note(context, "{}: removed the prefix {} from the tensor names", part.file->path, quote(way));
}

void keep_one_of_each_tie(ModelBatch& batch, const std::optional<std::string>& config_from,
                          const Context& context) {
  size_t dropped = 0;
  for (ModelPart& part : batch) dropped += drop_tied_names(part, config_from, context);
  if (dropped > 0) return;
  note(context,
       "`ModelOutput::tied_once` found no weights that share a storage; safetensors and "
       "torch.distributed.checkpoint do not record ties");
}

void note_ties(const ModelBatch& batch, const Context& context) {
  int64_t extra = 0;
  std::string example;
  for (const ModelPart& part : batch) {
    for (const auto& [name, members] : ties_in(part.bundle.tensors)) {
      for (const Tensor* tensor : std::span(members).subspan(1)) {
        extra = checked_add(extra, tensor->nbytes());
        example = tensor->name;
      }
    }
  }
  if (extra == 0) return;
  note(context,
       "tied weights such as {} are written under each name, which adds {}; "
       "`ModelOutput::tied_once` writes one",
       quote(example), human_bytes(extra));
}

}  // namespace tensorctl
