#include "distributed/ranks.h"

#include <algorithm>

#include "core/fail.h"
#include "core/json.h"
#include "core/path_text.h"
#include "core/strings.h"
#include "tensorctl/metadata.h"

namespace tensorctl {
namespace {

// The consolidated form keeps the key, with offsets of zero and under another file name.
void mark_dcp_pieces(Bundle& part, const std::string& path) {
  const auto starts = saved_offsets(part);
  if (!starts) return;
  bool is_rank = name_of(path).starts_with("shard-");
  for (const auto& [name, offsets] : *starts)
    is_rank = is_rank || std::ranges::any_of(offsets, [](int64_t n) { return n > 0; });
  if (!is_rank) return;
  for (Tensor& tensor : part.tensors) {
    if (tensor.shape.empty()) continue;
    tensor.own_origin().piece =
        RankPiece{.checkpoint = "a torch.distributed.checkpoint (DCP) in safetensors",
                  .obstacle =
                      "it is a piece of safetensors under another name than shard-*; name the "
                      "files as they were saved"};
  }
}

bool is_zero_partition(const Tensor& tensor) {
  const auto has = [&](std::string_view text) { return tensor.name.find(text) != text.npos; };
  return has("optimizer_state_dict.single_partition_of_fp32_groups") ||
         has("optimizer_state_dict.fp32_flat_groups");
}

bool is_ungathered(const Tensor& tensor) {
  return tensor.shape.size() == 1 && tensor.shape[0] == 0 && tensor.name.ends_with("weight") &&
         tensor.dtype.kind() == DTypeKind::kFloat;
}

}  // namespace

bool is_distcp(const std::string& path) { return path.ends_with(".distcp"); }

void refuse_distcp(const std::string& path) {
  if (!is_distcp(path)) return;
  throw Error(ErrorKind::kUnsupported,
              "this is one rank's file of a torch.distributed.checkpoint (DCP), which has pieces "
              "of tensors end to end; name its folder instead",
              path);
}

Message how_to_join() {
  return say("to join the ranks, name their folder and pass `ReadOptions::consolidate`");
}

std::optional<std::map<std::string, Shape>> saved_offsets(const Bundle& file) {
  const MetadataEntry* entry = find_metadata(file, kDcpShardingKey);
  if (entry == nullptr) return {};
  const JsonDocument document(entry->value, kDcpShardingKey);
  std::map<std::string, Shape> offsets;
  document.root().for_each_member(kDcpShardingKey, [&](std::string_view name, Json place) {
    offsets.emplace(name, place.get("saved_offsets").shape("'saved_offsets'"));
  });
  return offsets;
}

void recognise_rank(Bundle& part, const std::string& path, const Context& context) {
  mark_dcp_pieces(part, path);
  const auto first = [&](const auto& test) {
    const auto found = std::find_if(part.tensors.begin(), part.tensors.end(), test);
    return found != part.tensors.end() ? &*found : nullptr;
  };
  if (const Tensor* piece = first([](const Tensor& t) { return t.origin().piece.has_value(); })) {
    note(context, say("{}: this is one rank of {}, and tensors such as {} are only pieces; ", path,
                      piece->origin().piece.value().checkpoint, quote(piece->name)) +
                      how_to_join());
  } else if (const Tensor* empty = first(is_ungathered)) {
    note(context, say("{}: weights such as {} are empty, so it looks like one rank of ZeRO-3 that "
                      "was never gathered, whose optimizer files hold the weights; ",
                      path, quote(empty->name)) +
                      how_to_join());
  } else if (first(is_zero_partition) != nullptr) {
    note(context,
         say("{}: this is one rank's optimizer file of a DeepSpeed ZeRO checkpoint; ", path) +
             how_to_join());
  }
}

void require_whole(const Tensor& tensor) {
  const std::optional<RankPiece>& piece = tensor.origin().piece;
  if (!piece) return;
  throw error_with(
      ErrorKind::kUnsupported,
      say("this is one rank's piece of {}, whose global shape is {}; ", piece->checkpoint,
          piece->global_shape ? to_string(*piece->global_shape) : "not recorded") +
          how_to_join(),
      tensor.origin().file, tensor.name);
}

void refuse_ranks(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) {
    require_whole(tensor);
    if (!is_zero_partition(tensor) && !is_ungathered(tensor)) continue;
    throw error_with(ErrorKind::kUnsupported,
                     say("the inputs are ranks of a DeepSpeed ZeRO checkpoint, and repeat each "
                         "other's names; ") +
                         how_to_join(),
                     tensor.origin().file);
  }
}

}  // namespace tensorctl
