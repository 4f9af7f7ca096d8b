// Checkpoints whose ranks each have an ordinary file, in which a tensor says where it belongs.
#include <algorithm>
#include <map>
#include <set>

#include "core/checked.h"
#include "core/limits.h"
#include "core/strings.h"
#include "distributed/checkpoints.h"
#include "distributed/ranks.h"
#include "ops/gather/assemble.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

// Tensors in the order in which their names first come.
class Wholes {
 public:
  struct Whole {
    Tensor tensor;
    std::vector<Chunk> chunks;
  };

  explicit Wholes(std::string folder) : folder_(std::move(folder)) {}

  Whole& of(const Tensor& piece, const Shape& shape) {
    const auto [place, is_new] = places_.try_emplace(piece.name, wholes_.size());
    if (!is_new) return wholes_[place->second];
    check_tensor_count(places_.size());
    Tensor& tensor = wholes_.emplace_back(Whole{piece}).tensor;
    tensor.shape = shape;
    tensor.device = {};  // each piece was on another
    Origin& origin = tensor.own_origin();
    origin.file = folder_;
    origin.piece.reset();
    return wholes_.back();
  }

  std::vector<Tensor> join() {
    std::vector<Tensor> tensors;
    tensors.reserve(wholes_.size());
    for (Whole& whole : wholes_)
      tensors.push_back(assembled(std::move(whole.tensor), std::move(whole.chunks)));
    return tensors;
  }

 private:
  std::string folder_;
  std::map<std::string, size_t> places_;
  std::vector<Whole> wholes_;
};

// A chunk for each combination of the spans that the piece holds, from `axis` on.
void add_boxes(const Tensor& piece, const RankPiece& place, Shape& offsets, Slice& slice,
               std::vector<Chunk>& chunks) {
  const size_t axis = offsets.size();
  if (axis == place.held.size()) {
    check_tensor_count(chunks.size());
    const bool is_all = sliced_shape(piece.shape, slice) == piece.shape;
    chunks.push_back({offsets, is_all ? piece : repack(piece, {.slice = slice})});
    return;
  }
  int64_t start = 0;
  for (const RankPiece::Span& span : place.held[axis]) {
    offsets.push_back(span.begin);
    slice.push_back({.start = start, .stop = start + span.end - span.begin});
    start += span.end - span.begin;
    add_boxes(piece, place, offsets, slice, chunks);
    offsets.pop_back();
    slice.pop_back();
  }
}

void add_dtensor(const Tensor& piece, Wholes& wholes) {
  const std::optional<RankPiece>& place = piece.origin().piece;
  if (place && !place->obstacle.empty()) fail(ErrorKind::kUnsupported, "{}", place->obstacle);
  const Shape& shape = place ? place->global_shape.value() : piece.shape;
  Wholes::Whole& whole = wholes.of(piece, shape);
  if (whole.tensor.shape != shape) {
    fail(ErrorKind::kBadInput,
         "its whole shape is {} here, but {} in an earlier rank; the files are from different "
         "saves, or it is not a DTensor",
         to_string(shape), to_string(whole.tensor.shape));
  }
  // Tensors are tied only if they are on every rank.
  if (piece.origin().alias_of != whole.tensor.origin().alias_of && element_count(piece.shape) > 0)
    whole.tensor.own_origin().alias_of.reset();
  if (!place) return whole.chunks.push_back({Shape(shape.size()), piece});
  if (element_count(piece.shape) == 0) return;
  Shape expected;
  for (const std::vector<RankPiece::Span>& spans : place->held) {
    expected.push_back(0);
    for (const RankPiece::Span& span : spans) expected.back() += span.end - span.begin;
  }
  if (piece.shape != expected) {
    fail(ErrorKind::kBadInput,
         "this rank has {} of it, but its placements give it {}; it was cut by a rule that is not "
         "known, so join it in torch",
         to_string(piece.shape), to_string(expected));
  }
  Shape offsets;
  Slice slice;
  add_boxes(piece, *place, offsets, slice, whole.chunks);
}

void add_saved_pieces(const Bundle& rank, Wholes& wholes) {
  const auto offsets = saved_offsets(rank);
  if (!offsets) {
    fail(ErrorKind::kBadInput, "it is named as a rank's file, but has no {}; rename it",
         kDcpShardingKey);
  }
  for (const Tensor& piece : rank.tensors) {
    const auto found = offsets->find(piece.name);
    if (found == offsets->end())
      throw Error(ErrorKind::kBadInput,
                  fmt::format("{} does not place it; the file is damaged", kDcpShardingKey), {},
                  piece.name);
    Wholes::Whole& whole = wholes.of(piece, Shape(piece.shape.size()));
    // The whole's shape is recorded nowhere, so it is the furthest that any piece reaches.
    Shape& shape = whole.tensor.shape;
    for (size_t axis = 0; axis < std::min({shape.size(), piece.shape.size(), found->second.size()});
         ++axis) {
      shape[axis] = std::max(shape[axis], checked_add(found->second[axis], piece.shape[axis]));
    }
    whole.chunks.push_back({found->second, piece});
  }
}

}  // namespace

Bundle join_dtensors(const std::string& folder, const std::vector<std::string>& names,
                     const ReadOptions& options, const Context& context) {
  std::vector<Bundle> ranks = read_ranks(folder, names, options, context);
  Wholes wholes(folder);
  for (const Bundle& rank : ranks) {
    for (const Tensor& piece : rank.tensors)
      with_error_context(piece, [&] { add_dtensor(piece, wholes); });
  }
  return {wholes.join(), std::move(ranks.at(0).metadata)};
}

Bundle join_dcp_safetensors(const std::string& folder, const std::vector<std::string>& names,
                            const Context& context) {
  std::set<int64_t> numbers;  // from 1
  for (const std::string& name : names)
    numbers.insert(parse_integer(split(name, '-')[1]).value_or(0));
  for (int64_t number = 1; number < *numbers.rbegin(); ++number) {
    if (!numbers.contains(number))
      fail_missing_rank(fmt::format("{}shard-{:05}-*", folder, number), number - 1,
                        "torch.distributed.checkpoint (DCP)");
  }
  std::vector<Bundle> ranks = read_ranks(folder, names, {}, context);
  Wholes wholes(folder);
  for (size_t i = 0; i < ranks.size(); ++i)
    with_error_context(folder + names[i], {}, [&] { add_saved_pieces(ranks[i], wholes); });
  Bundle bundle{wholes.join(), std::move(ranks.at(0).metadata)};
  std::erase_if(bundle.metadata,
                [](const MetadataEntry& entry) { return entry.key.starts_with("DCP_"); });
  note(context,
       "{}: joined {}; these files do not record how many there were, so a lost last rank would go "
       "unnoticed",
       folder, counted(std::ssize(numbers), "rank"));
  return bundle;
}

}  // namespace tensorctl
