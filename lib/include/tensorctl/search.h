// Operations whose result's shape depends on the data: nonzero, unique and masked_select. Each
// goes in logical row-major order, works in bounded memory, and reads its input now and only once.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/tensor.h"
#include "tensorctl/text.h"

namespace tensorctl {

// What is known of a shape before there is data: a symbolic extent is only an upper bound.
struct BoundedShape {
  Shape extents;
  std::vector<bool> symbolic;

  bool admits(const Shape& shape) const;
};

// A result as its inputs' descriptions alone foretell it, for any dtype.
struct Bound {
  std::string name;
  DType dtype;
  BoundedShape shape;
};

// Which elements count. As in NumPy, a threshold is first rounded to a float tensor's dtype, and
// integers compare exactly.
struct Condition {
  enum class Test {
    kNonzero,  // NaN is nonzero, -0 is zero, and a complex value is nonzero if either part is
    kNan,
    kInfinite,
    kNonFinite,
    kLess,
    kLessOrEqual,
    kGreater,
    kGreaterOrEqual,
    kEqual,
    kNotEqual,
  };
  Test test = Test::kNonzero;
  bool magnitude = false;  // compare the absolute value
  long double threshold = 0;
};

// Reads "nan", "inf", "nonfinite", ">0.5", "abs>=6e4" or "==0".
Condition parse_condition(std::string_view text);

struct NonzeroOptions {
  Condition where;
  // At most this many for each tensor; reading stops there.
  std::optional<std::int64_t> limit;
  // Exactly this many rows, cut or filled. With `size_is_bound`, one for each element.
  std::optional<std::int64_t> size;
  bool size_is_bound = false;
  std::int64_t fill = -1;
  // A vector for each axis, named NAME.0, NAME.1 and so on. A scalar gives one vector.
  bool as_tuple = false;
};

// An int64 tensor [count, rank] for each tensor, or its vectors.
std::vector<Tensor> nonzero(std::span<const Tensor> tensors, const NonzeroOptions& options = {},
                            const Context& context = {});
std::vector<Bound> nonzero_bound(const Tensor& tensor, const NonzeroOptions& options = {});

// Calls `on_count` for each tensor, in order, as soon as its count is known.
void count_nonzero(std::span<const Tensor> tensors, const NonzeroOptions& options,
                   const std::function<void(const Tensor&, std::int64_t count)>& on_count,
                   const Context& context = {});

// The distinct values, sorted, with both zeros as +0 and all NaNs as one value, last. With
// `counts`, a second tensor, NAME.counts, says how often each occurs. Complex dtypes are refused.
std::vector<Tensor> unique(const Tensor& tensor, bool counts = false, const Context& context = {});
std::vector<Bound> unique_bound(const Tensor& tensor, bool counts = false);

// The elements where the bool `mask` is true, after the two are broadcast together.
Tensor masked_select(const Tensor& tensor, const Tensor& mask, const Context& context = {});
Bound masked_select_bound(const Tensor& tensor, const Tensor& mask);

// Columns are separated by tabs.
struct TextStyle {
  bool names = false;   // each line starts with the tensor's name
  bool json = false;    // each line is an object with "file" and "name"
  bool values = false;  // write_nonzero only: a last column has the element
};

// An index a line, as they are found; or with `as_tuple`, a vector a line.
void write_nonzero(std::span<const Tensor> tensors, const NonzeroOptions& options,
                   const TextStyle& style, const TextSink& sink, const Context& context = {});

// A line for each element of the vector `values`. `counts` may be null.
void write_values(const Tensor& values, const Tensor* counts, const TextStyle& style,
                  const TextSink& sink, const Context& context = {});

}  // namespace tensorctl
