#include "ops/gather/slice.h"

#include <algorithm>
#include <limits>

#include "core/checked.h"
#include "core/strings.h"

namespace tensorctl {
namespace {

using Kind = SliceTerm::Kind;

SliceTerm parse_term(std::string_view term, std::string_view whole) {
  const auto refuse = [&](std::string_view fault) {
    fail(ErrorKind::kUsage, "the slice {} is malformed: {} {}; write it like '0,:,2:10:2'",
         quote(whole), quote(term), fault);
  };
  if (term == "...") return {.kind = Kind::kEllipsis};
  if (term == "None" || term == "newaxis") return {.kind = Kind::kNewAxis};
  std::vector<std::optional<int64_t>> numbers;
  for (const std::string_view part : split(term, ':')) {
    numbers.push_back(parse_integer(trim(part)));
    if (!numbers.back() && !trim(part).empty()) refuse("has something other than an integer");
  }
  if (term.empty() || numbers.size() > 3) refuse("is not an index or start:stop:step");
  if (numbers.size() == 1) return {.kind = Kind::kIndex, .start = numbers[0]};
  const int64_t step = numbers.size() == 3 ? numbers[2].value_or(1) : 1;
  if (step == 0) refuse("has a step of 0");
  return {.start = numbers[0], .stop = numbers[1], .step = step};
}

// Narrows `address` to the range, and returns how many elements that has.
int64_t apply_range(const SliceTerm& term, int64_t extent, AxisAddress& address) {
  if (term.step == 0) fail(ErrorKind::kUsage, "a slice cannot have a step of 0");
  const int64_t step = std::max(term.step, -std::numeric_limits<int64_t>::max());
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = extent + low;
  const auto bound = [&](std::optional<int64_t> given, int64_t otherwise) {
    return given ? std::clamp(*given < 0 ? *given + extent : *given, low, high) : otherwise;
  };
  const int64_t start = bound(term.start, step > 0 ? low : high);
  const int64_t stop = bound(term.stop, step > 0 ? high : low);
  const int64_t count = ceil_div(std::max<int64_t>(0, step > 0 ? stop - start : start - stop),
                                 step > 0 ? step : -step);
  if (count > 0) address.start += start * address.step;
  if (count > 1) address.step *= step;
  return count;
}

}  // namespace

Slice parse_slice(std::string_view text) {
  std::string_view list = trim(text);
  if (list.starts_with('[') && list.ends_with(']')) list = trim(list.substr(1, list.size() - 2));
  if (list.size() > 1 && list.back() == ',') list.remove_suffix(1);
  Slice slice;
  if (list.empty()) return slice;
  for (const std::string_view term : split(list, ',')) {
    slice.push_back(parse_term(trim(term), text));
  }
  return slice;
}

void apply_slice(const Slice& slice, Shape& shape, Addressing& addressing) {
  const auto count = [&](Kind kind) {
    return static_cast<size_t>(std::count_if(slice.begin(), slice.end(),
                                             [&](const SliceTerm& t) { return t.kind == kind; }));
  };
  const size_t indexed = count(Kind::kIndex) + count(Kind::kRange);
  if (count(Kind::kEllipsis) > 1) fail(ErrorKind::kUsage, "a slice can have only one '...'");
  if (indexed > shape.size()) {
    fail(ErrorKind::kUsage, "the slice indexes {} axes, but the shape {} has only {}", indexed,
         to_string(shape), shape.size());
  }
  Shape extents;
  std::vector<AxisAddress> axes;
  size_t axis = 0;
  const auto keep_until = [&](size_t end) {
    for (; axis < end; ++axis) {
      extents.push_back(shape[axis]);
      axes.push_back(addressing.axes[axis]);
    }
  };
  for (const SliceTerm& term : slice) {
    if (term.kind == Kind::kEllipsis) {
      keep_until(axis + shape.size() - indexed);
    } else if (term.kind == Kind::kNewAxis) {
      extents.push_back(1);
      axes.emplace_back();
    } else if (term.kind == Kind::kRange) {
      keep_until(axis + 1);
      extents.back() = apply_range(term, extents.back(), axes.back());
    } else {
      const int64_t index = term.start.value_or(0);
      if (index < -shape[axis] || index >= shape[axis]) {
        fail(ErrorKind::kUsage, "the index {} is outside axis {} of the shape {}", index, axis,
             to_string(shape));
      }
      addressing.base += addressing.axes[axis].offset_of(index < 0 ? index + shape[axis] : index);
      ++axis;
    }
  }
  keep_until(shape.size());
  shape = std::move(extents);
  addressing.axes = std::move(axes);
}

Shape sliced_shape(const Shape& shape, const Slice& slice) {
  Shape result = shape;
  Addressing unused{.axes = std::vector<AxisAddress>(shape.size())};
  apply_slice(slice, result, unused);
  return result;
}

}  // namespace tensorctl
