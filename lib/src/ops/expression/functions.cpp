#include "ops/expression/functions.h"

#include <algorithm>
#include <optional>
#include <span>

#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/strings.h"
#include "ops/compute/fuse.h"
#include "ops/compute/generate.h"
#include "ops/compute/matmul.h"
#include "ops/compute/rearrange.h"
#include "ops/compute/reduce.h"

namespace tensorctl {
namespace {

constexpr std::string_view kByElement = "By element";
constexpr std::string_view kOverAxes = "Over axes";
constexpr std::string_view kShapes = "Shapes";
constexpr std::string_view kNewTensors = "New tensors";

// One typed integer, or a typed list of them.
Shape integers_of(const Term& term, std::string_view what) {
  if (term->constant) return {integer_of(term, what)};
  if (!term->is_literal || !term->stored || !term->stored->payload ||
      (term->lane != Lane::kInt64 && element_count(term->shape) > 0)) {
    fail(ErrorKind::kUsage, "{} must be typed as integers", what);
  }
  Shape values(element_count(term->shape));
  read_into(computed(in_lane(term, Lane::kInt64)), std::as_writable_bytes(std::span(values)));
  return values;
}

std::optional<Shape> axes_of(const Term& term) {
  return term ? std::optional(integers_of(term, "axes")) : std::nullopt;
}

int64_t last_axis_or(const Term& term) { return term ? integer_of(term, "the axis") : -1; }

Term constant(const Term& term, std::string_view what) {
  if (!term->constant) fail(ErrorKind::kUsage, "{} must be typed as a number", what);
  return term;
}

Function by_element(std::string_view group, std::string name, std::string_view parameters, Op op) {
  return {group, std::move(name), parameters,
          [op](const Call& call) { return elementwise(op, call.arguments); }, true};
}

Function over_axes(std::string name, Fold fold) {
  // The second argument of NumPy's norm is the order.
  return {kOverAxes, std::move(name),
          fold == Fold::kNorm ? "x, *, axis=, keepdims=" : "x, axis=, *, keepdims=",
          [fold](const Call& call) {
            const std::optional<Shape> axes = axes_of(call.arguments[1]);
            if (axes && axes->size() != 1 && (fold == Fold::kArgMin || fold == Fold::kArgMax))
              fail(ErrorKind::kUsage,
                   "an index is on one axis; give one, or none for a flat index");
            const Term& keeps = call.arguments[2];
            return reduced(fold, call.arguments[0], axes,
                           keeps && constant_as(constant(keeps, "keepdims"), Lane::kBool) != 0);
          }};
}

Function top_function(std::string name, bool gives_index) {
  return {kOverAxes, std::move(name), "x, k, axis=", [gives_index](const Call& call) {
            return top(call.arguments[0], integer_of(call.arguments[1], "k"),
                       last_axis_or(call.arguments[2]), gives_index);
          }};
}

Function filling(std::string name, double value) {
  return {kNewTensors, std::move(name), "*shape", [value](const Call& call) {
            return filled(integers_of(call.arguments[0], "a shape"), value);
          }};
}

Function drawing(std::string name, Distribution distribution) {
  return {kNewTensors, std::move(name), "*shape", [distribution](const Call& call) {
            return random_values(integers_of(call.arguments[0], "a shape"), distribution,
                                 call.options.seed, call.random_streams++);
          }};
}

// The bits of the dtype itself are inverted, so that an unsigned one stays within its range.
Term call_invert(const Call& call) {
  const Term& x = call.arguments[0];
  if (x->lane == Lane::kBool) return elementwise(Op::kXor, {x, literal(true)});
  const DTypeRow& row = x->dtype.row();
  const bool is_unsigned = row.kind == DTypeKind::kInteger && !row.is_signed;
  if (is_unsigned && row.bits == 64)
    fail(ErrorKind::kUnsupported,
         "the inverse of a uint64 overflows int64; use `view(dtype)=int64`");
  return elementwise(Op::kXor, {x, literal(is_unsigned ? static_cast<int64_t>(row.mask()) : -1)});
}

Term call_clip(const Call& call) {
  Term x = call.arguments[0];
  if (call.arguments[1]) x = elementwise(Op::kMaximum, {x, call.arguments[1]});
  return call.arguments[2] ? elementwise(Op::kMinimum, {x, call.arguments[2]}) : x;
}

Term call_permute(const Call& call) {
  std::vector<int> order;
  for (const int64_t axis : integers_of(call.arguments[1], "axes"))
    order.push_back(static_cast<int>(std::clamp<int64_t>(axis, -1000, 1000)));
  return permuted(call.arguments[0], order);
}

Term call_pad(const Call& call) {
  const Term& x = call.arguments[0];
  const Term& given = call.arguments[1];
  const Shape typed = integers_of(given, "the widths");
  const Shape pairs = {std::ssize(x->shape), 2};
  if (!given->shape.empty() && given->shape != Shape{2} && given->shape != pairs) {
    fail(
        ErrorKind::kUsage,
        "the shape {} takes {} pairs of widths, as in [[0,1],[2,2]], or one pair or number for all",
        to_string(x->shape), pairs[0]);
  }
  Shape widths(2 * x->shape.size());
  for (size_t i = 0; i < widths.size(); ++i) widths[i] = typed[i % typed.size()];
  const Term& value = call.arguments[2];
  return padded(x, widths, value ? constant(value, "the value") : literal(false));
}

Term call_arange(const Call& call) {
  for (const Term& bound : call.arguments) {
    if (bound) constant(bound, "each argument");
  }
  const std::vector<Term>& a = call.arguments;
  const Term step = a[2] ? a[2] : literal(int64_t{1});
  return a[1] ? arange(a[0], a[1], step) : arange(literal(int64_t{0}), a[0], step);
}

std::vector<Function> make_functions() {
  using enum Op;
  using Named = std::initializer_list<std::pair<const char*, Op>>;
  std::vector<Function> table;
  for (const auto& [name, op] : Named{{"+", kAdd},
                                      {"-", kSubtract},
                                      {"*", kMultiply},
                                      {"/", kDivide},
                                      {"//", kFloorDivide},
                                      {"%", kRemainder},
                                      {"**", kPower},
                                      {"==", kEqual},
                                      {"!=", kNotEqual},
                                      {"<", kLess},
                                      {"<=", kLessEqual},
                                      {">", kGreater},
                                      {">=", kGreaterEqual},
                                      {"&", kAnd},
                                      {"|", kOr},
                                      {"^", kXor},
                                      {"<<", kShiftLeft},
                                      {">>", kShiftRight}}) {
    table.push_back(by_element("", name, "a, b", op));
  }
  for (const auto& [name, op] : Named{{"abs", kAbs},
                                      {"sign", kSign},
                                      {"sqrt", kSqrt},
                                      {"exp", kExp},
                                      {"log", kLog},
                                      {"tanh", kTanh},
                                      {"sigmoid", kSigmoid},
                                      {"sin", kSin},
                                      {"cos", kCos},
                                      {"floor", kFloor},
                                      {"ceil", kCeil},
                                      {"round", kRound},
                                      {"isnan", kIsNan},
                                      {"isinf", kIsInf},
                                      {"isfinite", kIsFinite}}) {
    table.push_back(by_element(kByElement, name, "x", op));
  }
  table.insert(
      table.end(),
      {by_element("", "-x", "x", kNegate),
       {"", "~x", "x", call_invert, true},
       {"", "@", "a, b",
        [](const Call& c) { return matrix_product(c.arguments[0], c.arguments[1]); }},
       {"", "x.T", "x", [](const Call& c) { return transposed(c.arguments[0]); }},
       by_element(kByElement, "minimum", "a, b", kMinimum),
       by_element(kByElement, "maximum", "a, b", kMaximum),
       {kByElement, "clip", "x, min=, max=", call_clip, true},
       by_element(kByElement, "where", "condition, a, b", kWhere),
       over_axes("sum", Fold::kSum),
       over_axes("mean", Fold::kMean),
       over_axes("std", Fold::kStd),
       over_axes("min", Fold::kMin),
       over_axes("max", Fold::kMax),
       over_axes("argmin", Fold::kArgMin),
       over_axes("argmax", Fold::kArgMax),
       over_axes("any", Fold::kAny),
       over_axes("all", Fold::kAll),
       over_axes("norm", Fold::kNorm),
       {kOverAxes, "softmax", "x, axis=",
        [](const Call& c) { return softmax(c.arguments[0], last_axis_or(c.arguments[1])); }},
       top_function("topk", false),
       top_function("argtopk", true),
       {kShapes, "reshape", "x, *shape",
        [](const Call& c) {
          return reshaped(c.arguments[0], integers_of(c.arguments[1], "a shape"));
        }},
       {kShapes, "permute", "x, *axes", call_permute},
       {kShapes, "flip",
        "x, axis=", [](const Call& c) { return flipped(c.arguments[0], axes_of(c.arguments[1])); }},
       {kShapes, "pad", "x, widths, value=", call_pad},
       filling("zeros", 0),
       filling("ones", 1),
       drawing("rand", Distribution::kUniform),
       drawing("randn", Distribution::kNormal),
       {kNewTensors, "arange", "start, stop=, step=", call_arange}});
  return table;
}

std::optional<DType> dtype_named(const std::string& name) {
  try {
    return parse_dtype(name);
  } catch (const Error&) {
    return {};
  }
}

std::span<const Function> all_functions() {
  static const std::vector<Function> table = make_functions();
  return table;
}

}  // namespace

Function function_named(const std::string& name) {
  const auto found = std::ranges::find(all_functions(), name, &Function::name);
  if (found != all_functions().end()) return *found;
  if (const std::optional<DType> dtype = dtype_named(name)) {
    return {kByElement, name, "x", [to = *dtype](const Call& call) {
              return term_of(narrowed(call.arguments[0], to, call.options.cast));
            }};
  }
  std::vector<std::string> names;
  for (const Function& function : all_functions()) {
    if (!function.group.empty()) names.push_back(function.name);
  }
  for (const DTypeRow& row : dtype_table()) names.push_back(row.name);
  const auto distance = [&](const std::string& other) { return edit_distance(name, other); };
  fail(ErrorKind::kUsage,
       "there is no function {}; the nearest is {}, and `list_functions()` has all", quote(name),
       *std::ranges::min_element(names, {}, distance));
}

int64_t integer_of(const Term& term, std::string_view what) {
  if (!term->constant || term->lane != Lane::kInt64)
    fail(ErrorKind::kUsage, "{} must be typed as an integer", what);
  return static_cast<int64_t>(*term->constant);
}

std::vector<FunctionSummary> list_functions() {
  std::vector<FunctionSummary> summaries;
  for (const Function& function : all_functions()) {
    if (function.group.empty()) continue;
    summaries.push_back(
        {std::string(function.group), function.name, std::string(function.parameters)});
  }
  return summaries;
}

}  // namespace tensorctl
