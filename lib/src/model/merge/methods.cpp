#include "model/merge/methods.h"

#include <cmath>
#include <numeric>

#include "core/fail.h"
#include "model/merge/trimming.h"
#include "ops/compute/fuse.h"
#include "ops/compute/reduce.h"
#include "pipeline/derived.h"

namespace tensorctl {
namespace {

using Terms = std::vector<Term>;

// Past this cosine, the sine of the angle is too small to divide by.
constexpr double kNearlyParallel = 0.9995;
constexpr double kNegligibleNorm = 1e-8;

Term sum_of(const Terms& terms) {
  return std::accumulate(terms.begin() + 1, terms.end(), terms[0]);
}

Terms weighted(Terms terms, const std::vector<double>& weights) {
  for (size_t i = 0; i < terms.size(); ++i) {
    if (weights[i] != 1) terms[i] = terms[i] * literal(weights[i]);
  }
  return terms;
}

Terms deltas_of(const Terms& terms) {
  Terms deltas;
  for (const Term& term : std::span(terms).first(terms.size() - 1))
    deltas.push_back(term - terms.back());
  return deltas;
}

double dot(const Term& a, const Term& b, const Context& context) {
  const Term products = in_lane(a, Lane::kFloat64) * in_lane(b, Lane::kFloat64);
  return load<double>(read_bytes(computed(reduced(Fold::kSum, products)), context).data());
}

Term slerp(const Terms& terms, double t, const Context& context) {
  const auto norm = [&](const Term& term) {
    const double length = std::sqrt(dot(term, term, context));
    return length > kNegligibleNorm ? length : 1;
  };
  const double cosine = dot(terms[0], terms[1], context) / norm(terms[0]) / norm(terms[1]);
  if (std::isnan(cosine)) fail_not_finite();
  if (std::abs(cosine) > kNearlyParallel) return sum_of(weighted(terms, {1 - t, t}));
  const double angle = std::acos(cosine);
  return sum_of(weighted(
      terms, {std::sin((1 - t) * angle) / std::sin(angle), std::sin(t * angle) / std::sin(angle)}));
}

Term ties(const Terms& terms, const MergeRecipe& recipe, const Context& context) {
  const Term zero = literal(0.0);
  const auto where = [](const Term& condition, const Term& yes, const Term& no) {
    return elementwise(Op::kWhere, {condition, yes, no});
  };
  Terms deltas = deltas_of(terms);
  for (Term& delta : deltas)
    delta = where(among_largest(delta, recipe.density, context), delta, zero);
  deltas = weighted(deltas, recipe.weights);
  const Term sign =
      where(elementwise(Op::kGreaterEqual, {sum_of(deltas), zero}), literal(1.0), literal(-1.0));
  Terms agreeing;
  Terms shares;
  for (size_t i = 0; i < deltas.size(); ++i) {
    const Term agrees = elementwise(Op::kGreater, {deltas[i] * sign, zero});
    agreeing.push_back(where(agrees, deltas[i], zero));
    shares.push_back(where(agrees, literal(recipe.weights[i]), zero));
  }
  const Term share = sum_of(shares);
  return terms.back() +
         sum_of(agreeing) / where(elementwise(Op::kEqual, {share, zero}), literal(1.0), share);
}

Terms terms_of(const std::vector<Tensor>& tensors) {
  Terms terms;
  for (const Tensor& tensor : tensors) terms.push_back(term_of(tensor));
  return terms;
}

}  // namespace

Tensor merged_tensor(const std::vector<Tensor>& tensors, const MergeRecipe& recipe) {
  const Terms terms = terms_of(tensors);
  const std::vector<double>& weights = recipe.weights;
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  if (recipe.method == MergeMethod::kLinear) {
    const Term sum = sum_of(weighted(terms, weights));
    // The inverse of a power of two is exact, and a product is quicker.
    int exponent = 0;
    return computed(std::frexp(total, &exponent) == 0.5 ? sum * literal(1 / total)
                                                        : sum / literal(total));
  }
  if (recipe.method == MergeMethod::kTaskArithmetic)
    return computed(terms.back() + sum_of(weighted(deltas_of(terms), weights)));

  // These two measure the whole tensors before they can make the first element.
  std::vector<PayloadPtr> sources;
  sources.reserve(tensors.size());
  for (const Tensor& tensor : tensors) sources.push_back(tensor.payload);
  const auto measure = [tensors, recipe, total](const Context& context) {
    std::vector<Tensor> copies = tensors;
    for (Tensor& copy : copies) copy.payload = repeatable(context, copy.payload);
    return computed(recipe.method == MergeMethod::kTies
                        ? ties(terms_of(copies), recipe, context)
                        : slerp(terms_of(copies), recipe.weights[1] / total, context))
        .payload;
  };
  Tensor result = array_of(dtype_of(common_type(terms).lane), tensors[0].shape);
  result.payload = derived(std::move(sources), result.nbytes(),
                           recipe.method == MergeMethod::kTies
                               ? "find the largest changes in up to three passes, and merge by TIES"
                               : "measure the angle in three passes, and merge by SLERP",
                           measure);
  return result;
}

}  // namespace tensorctl
