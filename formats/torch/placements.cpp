#include "torch/placements.h"

#include <algorithm>

#include "core/checked.h"
#include "core/limits.h"
#include "torch/storage.h"

namespace tensorctl {
namespace {

using Spans = std::vector<RankPiece::Span>;

// On one axis of a piece. Strided shards multiply them, by about the number of ranks.
constexpr int64_t kMostSpans = 1024;

int64_t product_of(Value nested, size_t depth = 0) {
  if (!nested.is_sequence()) return nested.integer();
  if (depth == kMaxNesting) fail_damaged_pickle("a mesh's shape holds itself");
  int64_t product = 1;
  for (size_t i = 0; i < nested.size(); ++i)
    product = checked_mul(product, product_of(nested[i], depth + 1));
  return product;
}

// torch has kept this in three forms. Empty for any other.
Shape mesh_shape(Value mesh) {
  const Value layout = mesh.attribute("_layout");
  if (layout.is(Value::Kind::kNone)) {
    const Value ranks = mesh.attribute("mesh");
    return ranks.is(Value::Kind::kObject) ? integers_of(ranks.arguments()[2]) : Shape{};
  }
  const Value axes = layout.attribute("axes");
  const Value sizes = layout.attribute("shape");
  Shape shape;
  for (size_t i = 0; i < axes.size(); ++i) shape.push_back(product_of(axes[i].attribute("shape")));
  for (size_t i = 0; i < sizes.size(); ++i) shape.push_back(product_of(sizes[i]));
  return shape;
}

// Share `index` of `count`, as torch.chunk cuts: equal shares rounded up, so the last may be empty.
Spans share_of_spans(const Spans& spans, int64_t index, int64_t count) {
  int64_t length = 0;
  for (const RankPiece::Span& span : spans) length += span.end - span.begin;
  int64_t wanted = ceil_div(length, count);
  int64_t skipped = checked_mul(index, wanted);
  Spans share;
  for (const RankPiece::Span& span : spans) {
    const int64_t begin = span.begin + std::min(skipped, span.end - span.begin);
    const int64_t taken = std::min(wanted, span.end - begin);
    if (taken > 0) share.push_back({begin, begin + taken});
    skipped -= begin - span.begin;
    wanted -= taken;
  }
  return share;
}

bool order_ascends(Value shard_order) {
  for (size_t i = 0; i < shard_order.size(); ++i) {
    if (!std::ranges::is_sorted(integers_of(shard_order[i].arguments()[1]))) return false;
  }
  return true;
}

// Returns any obstacle.
std::string apply_placements(Value spec, RankPiece& piece) {
  const Value placements = spec.attribute("placements");
  const Value mesh = spec.attribute("mesh");
  const Shape sizes = mesh_shape(mesh);
  const Value coordinates = mesh.attribute("_coordinate_on_dim");
  if (sizes.empty() || sizes.size() != placements.size())
    return "its device mesh is in a form that is not known";
  if (!order_ascends(spec.attribute("shard_order"))) return "its shard_order does not ascend";
  const auto rank = std::ssize(piece.held);
  for (size_t i = 0; i < sizes.size(); ++i) {
    const std::string_view kind = class_name(placements[i].callee());
    if (kind == "Replicate") continue;
    if (kind != "Shard" && kind != "_StridedShard") {
      return fmt::format("it has the placement {}, but only shards and replicas can be joined",
                         kind);
    }
    // A rank outside the mesh has no coordinates, and holds nothing.
    if (coordinates.is(Value::Kind::kNone)) continue;
    const int64_t at = coordinates[i].integer();
    const int64_t dim = placements[i].attribute("dim").integer();
    const int64_t factor = kind == "Shard" ? 1 : placements[i].attribute("split_factor").integer();
    if (at < 0 || at >= sizes[i] || dim < -rank || dim >= rank || factor < 1) {
      fail_damaged_pickle("a DTensor's placement does not fit its mesh or its shape");
    }
    Spans& spans = piece.held[dim < 0 ? dim + rank : dim];
    if (factor > kMostSpans - std::ssize(spans))
      return fmt::format("it is cut into more strides than the limit of {}", kMostSpans);
    Spans kept;
    for (int64_t part = 0; part < factor; ++part) {
      const Spans share = share_of_spans(share_of_spans(spans, part, factor), at, sizes[i]);
      kept.insert(kept.end(), share.begin(), share.end());
    }
    spans = std::move(kept);
  }
  return {};
}

}  // namespace

void locate_piece(Value spec, RankPiece& piece) {
  const Shape& shape = piece.global_shape.value();
  element_count(shape);  // refuses a negative extent
  for (const int64_t extent : shape) piece.held.push_back({{0, extent}});
  piece.obstacle = apply_placements(spec, piece);
  if (!piece.obstacle.empty()) piece.obstacle += "; redistribute it in torch, and save it again";
}

}  // namespace tensorctl
