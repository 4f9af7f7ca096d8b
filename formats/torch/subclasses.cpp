#include "torch/subclasses.h"

#include <algorithm>

#include "common/reading.h"
#include "core/fail.h"
#include "core/limits.h"
#include "torch/placements.h"
#include "torch/storage.h"

namespace tensorctl {
namespace {

// As torch prints it, less the names of the arguments: "Shard(0)", "Replicate".
std::string placement_text(Value placement) {
  const Value dim = placement.attribute("dim");
  const std::string_view name = class_name(placement.callee());
  return dim.is(Value::Kind::kInteger) ? fmt::format("{}({})", name, dim.integer())
                                       : std::string(name);
}

}  // namespace

Subclass describe_subclass(Value arguments) {
  const std::string_view type = arguments[1].text();
  const std::string_view name = class_name(arguments[1]);
  if (type.starts_with("torchao.")) return {.scheme = fmt::format("torchao ({})", name)};
  if (type.find("quanto.") != type.npos) return {.scheme = fmt::format("quanto ({})", name)};
  if (name != "DTensor" && name != "ShardedTensor") return {};

  RankPiece piece{fmt::format("a {} checkpoint", name)};
  if (arguments[0].text().ends_with("_rebuild_wrapper_subclass")) {
    piece.global_shape = integers_of(arguments[2][2]);
  }
  const Value local = attribute_in(arguments[3], "_local_tensor");
  if (local.is(Value::Kind::kNone) || !piece.global_shape) {
    piece.obstacle = fmt::format(
        "it is a {}, whose pieces cannot be joined; save it again with "
        "torch.distributed.checkpoint",
        name);
    return {.piece = piece};
  }
  const Value spec = attribute_in(arguments[3], "_spec");
  const Value placements = spec.attribute("placements");
  if (placements.size() > kMaxRank) fail_damaged_pickle("a DTensor has too many placements");
  for (size_t i = 0; i < placements.size(); ++i)
    piece.placements.push_back(placement_text(placements[i]));
  locate_piece(spec, piece);
  return {local, piece};
}

void label_from_subclass(Tensor& tensor, const Subclass& subclass) {
  if (!subclass.scheme.empty()) {
    Origin& origin = tensor.own_origin();
    origin.scheme = subclass.scheme;
    origin.is_companion = is_wide_float(tensor.dtype);
  }
  if (!subclass.piece) return;
  // A Partial has the whole shape, but only one term of each sum.
  const std::vector<std::string>& placements = subclass.piece->placements;
  const bool is_whole =
      tensor.shape == subclass.piece->global_shape &&
      std::all_of(placements.begin(), placements.end(), [](const std::string& placement) {
        return placement == "Replicate" || placement.starts_with("Shard(") ||
               placement.starts_with("_StridedShard(");
      });
  if (!is_whole) tensor.own_origin().piece = subclass.piece;
}

}  // namespace tensorctl
