// Lazy transforms. Each checks its request at once, and returns a tensor whose bytes are computed
// block by block when something reads them. To do both in one pass, repack first and cast second.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/tensor.h"

namespace tensorctl {

// One term of a NumPy index expression.
struct SliceTerm {
  enum class Kind { kIndex, kRange, kEllipsis, kNewAxis };
  Kind kind = Kind::kRange;
  std::optional<std::int64_t> start;  // the index, for kIndex
  std::optional<std::int64_t> stop;
  std::int64_t step = 1;
};
using Slice = std::vector<SliceTerm>;

// Reads "0,:,2:10:2", "...,::-1" or "None,-1".
Slice parse_slice(std::string_view text);

// The shape that `slice` leaves of `shape`.
Shape sliced_shape(const Shape& shape, const Slice& slice);

// The steps run in this order, and all in one pass.
struct RepackOptions {
  Slice slice;
  std::optional<std::vector<int>> permute;  // as numpy.transpose
  std::optional<Layout> to;                 // row-major if absent
};

// Padding in the result is zero bits.
Tensor repack(const Tensor& tensor, const RepackOptions& options);

// The same values, row-major and unpadded.
Tensor logical(const Tensor& tensor);

// The tensor, or a slice of it, as scans read it: ggml's block types become float32, and can then
// be sliced anywhere. Any other dtype stays.
Tensor with_values(const Tensor& tensor, const Slice& slice = {});

// The payload as the row-major array of its physical shape. No byte moves.
Tensor physical(const Tensor& tensor);

// The inverse of physical(): takes the array for the physical form of `layout`. A blocked layout
// needs `logical_shape`, which tells padding from data. A tensor that records a layout other than
// row-major must agree with `layout`, and is returned as it is.
Tensor from_physical(const Tensor& tensor, const Layout& layout,
                     const std::optional<Shape>& logical_shape = {});

// Fills the layout's padding with `value`, a number that the dtype can hold.
Tensor with_pad_value(const Tensor& tensor, std::string_view value);

// Relabels the bytes. A dtype of another width rescales the last axis of the physical array, and
// `shape` (one -1 allowed) reshapes that array.
Tensor view(const Tensor& tensor, const std::optional<DType>& dtype,
            const std::optional<Shape>& shape = {});

// What becomes of a value that the target dtype cannot hold; see docs/dtypes.md.
enum class Overflow { kError, kSaturate, kAllow };

// Grows as each cast tensor is read to its end for the first time. A slice of one counts what it
// converts, each time that it is read.
struct CastTally {
  std::atomic<std::int64_t> overflowed = 0;
  std::atomic<std::int64_t> flushed = 0;        // nonzero values that became zero
  std::atomic<bool> dropped_fractions = false;  // in a cast from floats to integers
};

struct CastOptions {
  Overflow overflow = Overflow::kError;
  std::shared_ptr<CastTally> tally;
};

// Converts the values, rounding once, and keeps the layout.
Tensor cast(const Tensor& tensor, const DType& to, const CastOptions& options = {});

// The tensors that give quantized ones their meaning: a float8 tensor's scale, and NAME.q_scale,
// NAME.q_zero_point and NAME.q_axis for torch's quantized types. It knows no other scheme: for a
// whole model, use Dequantizer.
class Scales {
 public:
  // Keeps those that have such a name. Call it for every shard, and before any selection.
  void collect(const std::vector<Tensor>& tensors);

  // The companions of a tensor, its scale first. Those in its own file win.
  std::vector<Tensor> of(const Tensor& tensor) const;

 private:
  std::optional<Tensor> find(const Tensor& tensor, std::string_view name) const;

  std::multimap<std::string, Tensor> by_name_;
};

// The extents, along the last axes, of the blocks that share a scale. It is asked only if need be.
using BlockSize = std::function<std::optional<Shape>()>;

// The values as float32, of ggml blocks, of a torch quantized tensor, or of a float8 tensor that
// has a scale. Any other tensor is returned as it is. `companions` come from Scales::of.
Tensor dequantize(const Tensor& tensor, std::span<const Tensor> companions = {},
                  const BlockSize& block_size = {}, const Context& context = {});

}  // namespace tensorctl
