// Shapes, and how a shape lies in memory. docs/layouts.md explains the tags.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorctl {

// Extents, slowest axis first. The empty shape is a scalar.
using Shape = std::vector<std::int64_t>;

// The number of elements. Throws on a negative extent or on overflow.
std::int64_t element_count(const Shape& shape);

// "[2,3]", which is also JSON.
std::string to_string(const Shape& shape);

// Reads "2,3", "2x3", "[2, 3]" or "(2,)"; "" is a scalar. Negative numbers are kept.
Shape parse_shape(std::string_view text);

// A memory order, held as its canonical tag: "acdb", "aBcd8b". The default fits a scalar.
class Layout {
 public:
  Layout() = default;
  static Layout from_tag(std::string_view tag);
  static Layout row_major(std::size_t rank);
  static Layout column_major(std::size_t rank);
  // `order` lists the logical axes, slowest first.
  static Layout from_order(const std::vector<int>& order);

  const std::string& tag() const { return tag_; }
  // The tag's axes. A blocked tag of rank 4 also fits shapes of lower rank, which it reads as
  // padded on the left with ones.
  std::size_t rank() const;
  bool is_blocked() const { return rank() != tag_.size(); }
  bool is_row_major() const;

  friend bool operator==(const Layout&, const Layout&) = default;

 private:
  std::string tag_;
};

// The shape of the C array that holds `shape` in `layout`, padding included.
Shape physical_shape(const Shape& shape, const Layout& layout);

// In elements, one for each logical axis. A blocked layout has none.
std::optional<Shape> strides(const Shape& shape, const Layout& layout);

// A layout as users name it: "channels-last", "nChw8c", "acdb". It becomes a Layout once the
// rank is known.
class LayoutName {
 public:
  // Throws if `text` is no name, tag or word of axis letters.
  explicit LayoutName(std::string_view text);

  const std::string& text() const { return text_; }
  // Nothing if the name does not fit that rank.
  std::optional<Layout> for_rank(std::size_t rank) const;
  bool is_blocked() const;
  // The ranks that fit, in words: "rank 4 or 5".
  std::string ranks() const;
  // The logical axes of a word of axis letters ("nchw" for "NHWC"); otherwise empty.
  const std::string& axis_letters() const { return axis_letters_; }
  // Width, height and depth in texels, for the texture layouts.
  std::optional<std::array<std::int64_t, 3>> texture_extents(const Shape& shape) const;

 private:
  std::string text_;
  std::string axis_letters_;
  int row_ = -1;  // in the table of names; -1 when fixed_ holds the answer
  Layout fixed_;
};

struct LayoutSummary {
  std::string name;
  std::vector<std::string> aliases;
  std::string meaning;
};

// Every layout that is known by name.
std::vector<LayoutSummary> list_layouts();

}  // namespace tensorctl
