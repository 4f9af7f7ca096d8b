// Layout tags: their grammar, and the geometry that they give a shape.
#include "tensorctl/tensor.h"

#include <algorithm>

#include "core/checked.h"
#include "core/geometry.h"
#include "core/limits.h"
#include "core/shape.h"
#include "core/strings.h"

namespace tensorctl {
namespace {

constexpr std::string_view kAlphabet = "abcdefghijklmnopqrstuvwxyz";
constexpr std::string_view kCapitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
constexpr size_t kPaddedRank = 4;  // of the tags that may be longer than a shape

struct InnerBlock {
  size_t axis;
  std::int64_t size;
};

struct ParsedTag {
  std::vector<size_t> order;
  std::vector<InnerBlock> blocks;
};

[[noreturn]] void fail_malformed(std::string_view typed, const std::string& fault) {
  fail(ErrorKind::kUsage,
       "the layout {} is malformed: {}; a tag names each axis once, slowest first, then any "
       "blocks, as in acdb or aBcd8b (`list_layouts()` lists the names)",
       quote(typed), fault);
}

size_t count_axes(std::string_view tag) {
  return std::find_if(tag.begin(), tag.end(), is_digit) - tag.begin();
}

ParsedTag parse_tag(std::string_view typed, std::string_view letters) {
  const std::string tag = lower_case(typed);
  const size_t rank = count_axes(tag);
  letters = letters.substr(0, rank);
  const auto axis_of = [&](char letter) {
    const size_t axis = letters.find(letter);
    if (axis == letters.npos) {
      fail_malformed(typed, fmt::format("'{}' is not among its {} axes ({})", letter,
                                        letters.size(), letters));
    }
    return axis;
  };
  ParsedTag parsed;
  for (size_t at = 0; at < rank; ++at) {
    if (tag.find(tag[at]) < at) fail_malformed(typed, fmt::format("'{}' comes twice", tag[at]));
    parsed.order.push_back(axis_of(tag[at]));
  }
  for (std::string_view rest = std::string_view(tag).substr(rank); !rest.empty();) {
    const size_t digits = std::find_if_not(rest.begin(), rest.end(), is_digit) - rest.begin();
    const auto size = parse_integer(rest.substr(0, digits));
    if (!size || *size < 1 || digits == rest.size()) {
      fail_malformed(typed, quote(rest) + " is not a positive block size and a letter");
    }
    parsed.blocks.push_back({axis_of(rest[digits]), *size});
    rest.remove_prefix(digits + 1);
    if (rank + parsed.blocks.size() > kMaxPhysicalRank) {
      fail(ErrorKind::kLimit, "the layout {} is past the limit of {} physical axes", quote(typed),
           kMaxPhysicalRank);
    }
  }
  return parsed;
}

void check_rank(size_t rank) {
  if (rank > kMaxRank) {
    fail(ErrorKind::kLimit, "rank {} is past the limit of {} axes", rank, kMaxRank);
  }
}

}  // namespace

std::string canonical_tag(std::string_view typed, std::string_view letters) {
  const ParsedTag parsed = parse_tag(typed, letters);
  std::string tag;
  for (const size_t axis : parsed.order) {
    const bool blocked = std::any_of(parsed.blocks.begin(), parsed.blocks.end(),
                                     [&](const InnerBlock& block) { return block.axis == axis; });
    tag += (blocked ? kCapitals : kAlphabet)[axis];
  }
  for (const InnerBlock& block : parsed.blocks) {
    tag += std::to_string(block.size) + kAlphabet[block.axis];
  }
  return tag;
}

Layout Layout::from_tag(std::string_view tag) {
  Layout layout;
  layout.tag_ = kAlphabet.starts_with(tag) ? std::string(tag) : canonical_tag(tag, kAlphabet);
  return layout;
}

Layout Layout::row_major(size_t rank) {
  check_rank(rank);
  return from_tag(kAlphabet.substr(0, rank));
}

Layout Layout::column_major(size_t rank) {
  Layout layout = row_major(rank);
  std::reverse(layout.tag_.begin(), layout.tag_.end());
  return layout;
}

Layout Layout::from_order(const std::vector<int>& order) {
  check_rank(order.size());
  std::string tag;
  for (const int axis : order) tag += static_cast<size_t>(axis) < kMaxRank ? kAlphabet[axis] : '?';
  return from_tag(tag);
}

size_t Layout::rank() const { return count_axes(tag_); }

bool Layout::is_row_major() const { return kAlphabet.starts_with(tag_); }

Geometry geometry_of(const Shape& shape, const Layout& layout) {
  const size_t rank = layout.rank();
  const bool padded = layout.is_blocked() && rank == kPaddedRank && shape.size() < rank;
  if (shape.size() != rank && !padded) {
    check_rank(shape.size());
    fail(ErrorKind::kUsage, "the layout {} needs rank {}, but the shape {} has rank {}",
         quote(layout.tag()), rank, to_string(shape), shape.size());
  }
  element_count(shape);  // rejects negative extents
  const ParsedTag parsed = parse_tag(layout.tag(), kAlphabet);
  Geometry geometry;
  geometry.extents.assign(rank - shape.size(), 1);
  geometry.extents.insert(geometry.extents.end(), shape.begin(), shape.end());
  geometry.axes.resize(rank + parsed.blocks.size());
  Shape steps(rank, 1);
  for (size_t i = parsed.blocks.size(); i-- > 0;) {
    const InnerBlock& block = parsed.blocks[i];
    geometry.axes[rank + i] = {block.axis, block.size, steps[block.axis]};
    steps[block.axis] = checked_mul(steps[block.axis], block.size);
  }
  for (size_t i = 0; i < rank; ++i) {
    const size_t axis = parsed.order[i];
    geometry.axes[i] = {axis, ceil_div(geometry.extents[axis], steps[axis]), steps[axis]};
  }
  return geometry;
}

Shape Geometry::physical_shape() const {
  Shape shape;
  shape.reserve(axes.size());
  for (const PhysicalAxis& axis : axes) shape.push_back(axis.count);
  return shape;
}

bool Geometry::has_padding() const {
  return element_count(physical_shape()) != element_count(extents);
}

std::int64_t Geometry::logical_position(std::int64_t offset) const {
  std::int64_t position = 0;
  for (size_t i = axes.size(); i-- > 0;) {
    std::int64_t term = offset % axes[i].count * axes[i].step;
    for (size_t inner = axes[i].axis + 1; inner < extents.size(); ++inner) term *= extents[inner];
    position += term;
    offset /= axes[i].count;
  }
  return position;
}

Shape physical_shape(const Shape& shape, const Layout& layout) {
  if (layout.is_row_major() && layout.tag().size() == shape.size()) return shape;
  return geometry_of(shape, layout).physical_shape();
}

std::optional<Shape> strides(const Shape& shape, const Layout& layout) {
  if (layout.is_blocked()) return {};
  const Shape by_position = row_major_strides(physical_shape(shape, layout));
  Shape by_axis(shape.size());
  for (size_t i = 0; i < shape.size(); ++i) by_axis[layout.tag()[i] - 'a'] = by_position[i];
  return by_axis;
}

}  // namespace tensorctl
