#include "ops/compute/matmul.h"

#include <algorithm>

#include "core/fail.h"
#include "kernels/products.h"
#include "ops/compute/fuse.h"
#include "ops/compute/rearrange.h"
#include "ops/compute/reduce.h"
#include "pipeline/derived.h"
#include "pipeline/spool.h"

namespace tensorctl {
namespace {

// `whole` describes all of the product. A range may start and end within a row.
void fill_product(const Product& whole, int64_t offset, MutableBytes out) {
  const int64_t width = whole.is_double ? 8 : 4;
  for (int64_t at = offset / width; !out.empty();) {
    const int64_t column = at % whole.columns;
    const int64_t left = std::ssize(out) / width;
    Product part = whole;
    part.a += at / whole.columns * whole.depth * width;
    part.b += column * width;
    part.out = out.data();
    part.columns = std::min(left, whole.columns - column);
    part.rows = part.columns == whole.columns ? left / whole.columns : 1;
    multiply_matrices(part);
    at += part.rows * part.columns;
    out = out.subspan(part.rows * part.columns * width);
  }
}

Tensor float_product(const Tensor& a, const Tensor& b) {
  Tensor result = array_of(a.dtype, {a.shape[0], b.shape[1]});
  const int64_t size = result.nbytes();
  const int64_t width = a.dtype.bits() / 8;
  const auto multiply = [=](const Context& context) {
    const std::vector mappings = {addressable(context, a.payload, Verify::kChecksum),
                                  addressable(context, b.payload, Verify::kChecksum)};
    const Product whole{.is_double = width == 8,
                        .a = mappings[0].bytes.data(),
                        .b = mappings[1].bytes.data(),
                        .b_stride = b.shape[1],
                        .depth = b.shape[0],
                        .columns = b.shape[1]};
    return generated(
        size, width, "",
        [whole](int64_t at, MutableBytes out, Workspace&) { fill_product(whole, at, out); },
        mappings);
  };
  result.payload =
      derived({a.payload, b.payload}, size,
              fmt::format("multiply {} by {}", to_string(a.shape), to_string(b.shape)), multiply);
  return result;
}

// With a vector there is little to gain from tiles, and a long sum needs float64.
Tensor product_as_sum(const Term& a, const Term& b, Lane lane) {
  const auto lifted = [&](const Term& term, const Shape& shape) {
    const Term values = is_float(lane) ? term : in_lane(term, Lane::kInt64);
    return in_lane(reshaped(values, shape), is_float(lane) ? Lane::kFloat64 : Lane::kInt64);
  };
  const int64_t depth = b->shape[0];
  return tensor_of(reduced(Fold::kSum,
                           lifted(a, {a->shape[0], depth, 1}) * lifted(b, {1, depth, b->shape[1]}),
                           Shape{1}));
}

}  // namespace

Term matrix_product(const Term& a, const Term& b) {
  const auto fits = [](const Term& term) {
    return !term->shape.empty() && term->shape.size() <= 2;
  };
  if (!fits(a) || !fits(b) || a->shape.back() != b->shape[0]) {
    fail(ErrorKind::kUsage,
         "{} @ {} is no product; each has one or two axes, and the first's last must equal the "
         "second's first",
         to_string(a->shape), to_string(b->shape));
  }
  const Term type = std::make_shared<const TermNode>(common_type(std::array{a, b}));
  const int64_t rows = a->shape.size() == 2 ? a->shape[0] : 1;
  const int64_t depth = b->shape[0];
  const int64_t columns = b->shape.size() == 2 ? b->shape[1] : 1;
  const Tensor product =
      is_float(type->lane) && rows > 1 && columns > 1 && depth > 0
          ? float_product(computed(in_lane(a, type->lane)), computed(in_lane(b, type->lane)))
          : product_as_sum(reshaped(a, {rows, depth}), reshaped(b, {depth, columns}), type->lane);
  Shape shape(a->shape.begin(), a->shape.end() - 1);
  shape.insert(shape.end(), b->shape.begin() + 1, b->shape.end());
  const Term result = reshaped(term_of(product), shape);
  return term_like(type,
                   tensor_of(type->lane == Lane::kBool ? in_lane(result, type->lane) : result));
}

}  // namespace tensorctl
