// The names that users type for layouts: a table, tags, and words of axis letters.
#include <algorithm>
#include <array>
#include <numeric>

#include "core/checked.h"
#include "core/geometry.h"
#include "core/limits.h"
#include "core/strings.h"
#include "tensorctl/tensor.h"

namespace tensorctl {
namespace {

// Row-major, except that one axis (counted from the end if negative) is the fastest.
template <int kAxis>
Layout fastest(size_t rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  const int axis = kAxis < 0 ? static_cast<int>(rank) + kAxis : kAxis;
  if (axis >= 0) std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return Layout::from_order(order);
}

struct NamedLayout {
  std::string_view names;  // separated by spaces
  size_t min_rank;
  size_t max_rank;
  std::string_view tag;         // the same for every rank, or else
  Layout (*make)(size_t rank);  // worked out from the rank
  std::string_view meaning;
};

constexpr std::array<NamedLayout, 23> kNamedLayouts = {{
    {"row-major contiguous", 0, kMaxRank, "", Layout::row_major, "C order: the last axis fastest"},
    {"column-major fortran", 0, kMaxRank, "", Layout::column_major, "the first axis fastest"},
    {"channels-last channels_last", 4, 5, "", fastest<1>, "torch: the second axis fastest"},
    {"width-packed", 0, kMaxRank, "", fastest<-1>, "ExecuTorch buffer: the last axis fastest"},
    {"height-packed", 0, kMaxRank, "", fastest<-2>, "ExecuTorch buffer: the second last fastest"},
    {"channels-packed", 0, kMaxRank, "", fastest<-3>, "ExecuTorch buffer: the third last fastest"},
    {"texture-width", 0, 4, "abcD4d", nullptr, "ExecuTorch texture: texels along the width"},
    {"texture-height", 0, 4, "abCd4c", nullptr, "ExecuTorch texture: texels along the height"},
    {"texture-channels", 0, 4, "aBcd4b", nullptr, "ExecuTorch texture: texels along the channels"},
    {"int8-4w", 0, 4, "abcD4d", nullptr, "ExecuTorch int8: 4 along the width"},
    {"int8-4c", 0, 4, "acdB4b", nullptr, "ExecuTorch int8: 4 channels, channels last"},
    {"int8-4c1w", 0, 4, "acBd4b", nullptr, "ExecuTorch int8: 4 channels, then the width"},
    {"int8-4w4c", 0, 4, "acDB4d4b", nullptr, "ExecuTorch int8: 4 wide by 4 channels"},
    {"int8-4h4w", 0, 4, "abCD4c4d", nullptr, "ExecuTorch int8: 4 high by 4 wide"},
    {"chw2", 3, 4, "aBcd2b", nullptr, "TensorRT: channels in blocks of 2"},
    {"chw4 nc4hw4", 3, 4, "aBcd4b", nullptr, "TensorRT, MNN: channels in blocks of 4"},
    {"nc8hw8", 3, 4, "aBcd8b", nullptr, "MNN, ncnn: channels in blocks of 8"},
    {"chw16", 3, 4, "aBcd16b", nullptr, "TensorRT: channels in blocks of 16"},
    {"chw32", 3, 4, "aBcd32b", nullptr, "TensorRT: channels in blocks of 32"},
    {"hwc8", 3, 4, "acdB8b", nullptr, "TensorRT: channels last, padded to 8"},
    {"hwc16", 3, 4, "acdB16b", nullptr, "TensorRT: channels last, padded to 16"},
    {"dhwc8", 5, 5, "acdeB8b", nullptr, "TensorRT, 3-D: channels last, padded to 8"},
    {"cdhw32", 5, 5, "aBcde32b", nullptr, "TensorRT, 3-D: channels in blocks of 32"},
}};

// The logical order of the letters in words for activations, and in words for weights.
constexpr std::array<std::string_view, 2> kAxisOrders = {"ncdhw", "goidhw"};

std::string hyphenated(std::string_view text) {
  std::string key = lower_case(text);
  std::replace(key.begin(), key.end(), '_', '-');
  return key;
}

int find_named(std::string_view text) {
  const std::string key = hyphenated(text);
  for (size_t row = 0; row < kNamedLayouts.size(); ++row) {
    const auto names = split(kNamedLayouts[row].names, ' ');
    if (std::find(names.begin(), names.end(), key) != names.end()) return static_cast<int>(row);
  }
  return -1;
}

// The letters of `axes` in logical order; empty if they belong to neither family.
std::string logical_letters(std::string_view axes) {
  for (const std::string_view order : kAxisOrders) {
    if (axes.find_first_not_of(order) != axes.npos) continue;
    std::string letters;
    std::copy_if(order.begin(), order.end(), std::back_inserter(letters),
                 [&](char letter) { return axes.find(letter) != axes.npos; });
    return letters;
  }
  return {};
}

// Throws if `text` looks like a slip for a name in the table.
void suggest_name(std::string_view text) {
  const std::string key = hyphenated(text);
  for (const size_t tolerance : {1, 2}) {
    for (const NamedLayout& row : kNamedLayouts) {
      for (const std::string_view name : split(row.names, ' ')) {
        if (name.size() > 6 && edit_distance(key, name) <= tolerance) {
          fail(ErrorKind::kUsage, "unknown layout {}; did you mean {}?", quote(text), name);
        }
      }
    }
  }
}

}  // namespace

LayoutName::LayoutName(std::string_view text) : text_(text), row_(find_named(text)) {
  if (row_ >= 0) return;
  suggest_name(text);
  const std::string word = lower_case(text);
  if (word.empty() || word.find('a') != word.npos) {
    fixed_ = Layout::from_tag(text);
    return;
  }
  axis_letters_ = logical_letters(word.substr(0, word.find_first_of("0123456789")));
  if (axis_letters_.empty()) {
    fail(ErrorKind::kUsage,
         "unknown layout {}; give a name from `list_layouts()`, a tag such as acdb, or axis "
         "letters from ncdhw or from goidhw",
         quote(text));
  }
  fixed_ = Layout::from_tag(canonical_tag(text, axis_letters_));
}

std::optional<Layout> LayoutName::for_rank(size_t rank) const {
  if (row_ < 0) return fixed_.rank() == rank ? std::optional(fixed_) : std::nullopt;
  const NamedLayout& row = kNamedLayouts.at(row_);
  if (rank < row.min_rank || rank > row.max_rank) return {};
  return row.make != nullptr ? row.make(rank) : Layout::from_tag(row.tag);
}

std::string LayoutName::axis_letters(size_t rank) const {
  if (row_ < 0) return axis_letters_;
  if (kNamedLayouts.at(row_).min_rank < 3) return "";
  return rank == 3 ? "chw" : rank == 4 ? "nchw" : "ncdhw";
}

bool LayoutName::is_blocked() const {
  return row_ < 0 ? fixed_.is_blocked() : Layout::from_tag(kNamedLayouts.at(row_).tag).is_blocked();
}

std::string LayoutName::ranks() const {
  if (row_ < 0) return fmt::format("rank {}", fixed_.rank());
  const NamedLayout& row = kNamedLayouts.at(row_);
  if (row.max_rank == kMaxRank) return "any rank";
  if (row.min_rank == row.max_rank) return fmt::format("rank {}", row.min_rank);
  if (row.min_rank == 0) return fmt::format("rank {} at most", row.max_rank);
  return fmt::format("rank {} or {}", row.min_rank, row.max_rank);
}

std::optional<std::array<std::int64_t, 3>> LayoutName::texture_extents(const Shape& shape) const {
  if (row_ < 0 || !kNamedLayouts.at(row_).names.starts_with("texture")) return {};
  const auto layout = for_rank(shape.size());
  if (!layout) return {};
  const Shape texels = physical_shape(shape, *layout);
  return std::array{texels[3], texels[2], checked_mul(texels[0], texels[1])};
}

std::vector<LayoutSummary> list_layouts() {
  std::vector<LayoutSummary> summaries;
  for (const NamedLayout& row : kNamedLayouts) {
    const auto names = split(row.names, ' ');
    summaries.push_back({.name = std::string(names[0]),
                         .aliases = {names.begin() + 1, names.end()},
                         .meaning = std::string(row.meaning)});
  }
  return summaries;
}

}  // namespace tensorctl
