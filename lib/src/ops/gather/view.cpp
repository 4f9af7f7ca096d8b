// Transforms that change only the label.
#include <algorithm>

#include "core/checked.h"
#include "core/shape.h"
#include "core/tensor.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

// Whether `coarse` is `fine` with neighbouring axes merged, give or take axes of size 1.
bool merges_axes_of(const Shape& coarse, const Shape& fine) {
  if (element_count(coarse) != element_count(fine)) return false;
  if (element_count(fine) == 0) return true;
  const Shape fine_strides = row_major_strides(fine);
  const Shape coarse_strides = row_major_strides(coarse);
  return std::all_of(coarse_strides.begin(), coarse_strides.end(), [&](int64_t stride) {
    return stride == element_count(fine) ||
           std::find(fine_strides.begin(), fine_strides.end(), stride) != fine_strides.end();
  });
}

// Renames the axes of a tensor in an unblocked layout: axis i becomes axis layout.tag()[i].
Tensor with_axes_renamed(Tensor tensor, const Layout& layout) {
  const std::string& names = layout.tag();
  Shape shape = physical_shape(tensor.shape, layout);  // for its check of the rank
  for (size_t i = 0; i < shape.size(); ++i) shape[names[i] - 'a'] = tensor.shape[i];
  std::string tag = tensor.layout.tag();
  for (char& letter : tag) letter = names[letter - 'a'];
  tensor.shape = shape;
  tensor.layout = Layout::from_tag(tag);
  return tensor;
}

// How many elements of `to` take the room of `count` elements of `from`; nothing if not whole.
std::optional<int64_t> rescaled(int64_t count, const DType& from, const DType& to) {
  const int64_t bits = checked_mul(count / from.block(), from.bits());
  if (to.bits() == 0 || bits % to.bits() != 0) return {};
  return checked_mul(bits / to.bits(), to.block());
}

bool same_width(const DType& a, const DType& b) {
  return a.bits() == b.bits() && a.block() == b.block();
}

Shape rescale_last_axis(Shape shape, const DType& from, const DType& to) {
  const int64_t last = shape.empty() ? 1 : shape.back();
  const std::optional<int64_t> extent = rescaled(last, from, to);
  if (!extent) {
    fail(ErrorKind::kUsage,
         "cannot view {} {} as {}: its last axis holds {} bits, which is not a multiple of {}; "
         "pick a dtype whose width divides that, or give `view(shape)`",
         from.name(), to_string(shape), to.name(), last / from.block() * from.bits(), to.bits());
  }
  if (!shape.empty()) shape.pop_back();
  shape.push_back(*extent);
  return shape;
}

Shape reshape(const Shape& stored, const DType& from, const DType& to, const Shape& wanted) {
  const int64_t count = element_count(stored);
  const std::optional<int64_t> elements = same_width(from, to) ? count : rescaled(count, from, to);
  if (!elements) {
    fail(ErrorKind::kUsage,
         "cannot view {} {} as {}: its {} bits are not a multiple of {}; pick a dtype whose width "
         "divides that",
         from.name(), to_string(stored), to.name(), count / from.block() * from.bits(), to.bits());
  }
  const std::optional<Shape> shape = fit_shape(wanted, *elements);
  if (!shape) {
    fail(ErrorKind::kUsage,
         "cannot view {} {} as {} {}: the shape must hold {} elements; `view(shape)=-1` would fit",
         from.name(), to_string(stored), to.name(), to_string(wanted), *elements);
  }
  return *shape;
}

}  // namespace

Tensor physical(const Tensor& tensor) {
  return with_error_context(tensor, [&] {
    Tensor result = tensor;
    result.shape = physical_shape(tensor.shape, tensor.layout);
    result.layout = Layout::row_major(result.shape.size());
    return result;
  });
}

Tensor from_physical(const Tensor& tensor, const Layout& layout,
                     const std::optional<Shape>& logical_shape) {
  return with_error_context(tensor, [&] {
    if (tensor.layout.is_blocked() ||
        (!tensor.layout_is_incidental && !tensor.layout.is_row_major())) {
      if (tensor.layout != layout || logical_shape.value_or(tensor.shape) != tensor.shape) {
        fail(ErrorKind::kUsage,
             "the file records the layout {} and the shape {}, which `ModelRepack::from={}` "
             "contradicts; leave out `ModelRepack::from` and `ModelRepack::logical_shape`",
             tensor.layout.tag(), to_string(tensor.shape), layout.tag());
      }
      return tensor;
    }
    if (!logical_shape && layout.is_blocked()) {
      fail(ErrorKind::kUsage,
           "the layout {} is blocked, so `ModelRepack::logical_shape` is needed to tell padding "
           "from data",
           layout.tag());
    }
    const Shape stored = logical_shape ? physical_shape(*logical_shape, layout) : tensor.shape;
    if (!merges_axes_of(tensor.shape, stored)) {
      fail(ErrorKind::kUsage,
           "the logical shape {} in the layout {} is stored as {}, but the array is {}; check "
           "`ModelRepack::logical_shape` and `ModelRepack::from`",
           to_string(*logical_shape), layout.tag(), to_string(stored), to_string(tensor.shape));
    }
    Tensor result;
    if (!layout.is_blocked() && stored == tensor.shape) {
      result = with_axes_renamed(tensor, layout);
    } else {
      result = logical(tensor);
      result.shape = *logical_shape;
      result.layout = layout;
    }
    checked_nbytes(result);
    return result;
  });
}

Tensor view(const Tensor& tensor, const std::optional<DType>& dtype,
            const std::optional<Shape>& shape) {
  return with_error_context(tensor, [&] {
    payload_of(tensor);
    Tensor result = tensor;
    result.dtype = dtype.value_or(tensor.dtype);
    if (shape || !same_width(tensor.dtype, result.dtype)) {
      const Shape stored = physical_shape(tensor.shape, tensor.layout);
      result.shape = shape ? reshape(stored, tensor.dtype, result.dtype, *shape)
                           : rescale_last_axis(stored, tensor.dtype, result.dtype);
      result.layout = Layout::row_major(result.shape.size());
    }
    checked_nbytes(result);
    return result;
  });
}

}  // namespace tensorctl
