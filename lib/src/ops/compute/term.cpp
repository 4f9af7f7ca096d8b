// The types of results follow torch's promotion; docs/computing.md has the rules.
#include "ops/compute/term.h"

#include <algorithm>
#include <bit>

#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/tensor.h"
#include "kernels/cast.h"
#include "ops/gather/broadcast.h"
#include "pipeline/payload.h"

namespace tensorctl {
namespace {

Lane lane_for(const DType& dtype) {
  if (dtype.kind() == DTypeKind::kBool) return Lane::kBool;
  if (dtype.kind() == DTypeKind::kInteger) return Lane::kInt64;
  return dtype.bits() == 64 ? Lane::kFloat64 : Lane::kFloat32;
}

Term with_constant(TermNode node, uint64_t bits) {
  std::string bytes;
  append_number(bytes, bits);
  bytes.resize(width_of(node.lane));
  node.stored = array_of(dtype_of(node.lane), {}, memory_payload(std::move(bytes)));
  node.constant = bits;
  node.arguments.clear();
  return std::make_shared<const TermNode>(std::move(node));
}

// The narrowest that holds both.
DType promoted(const DType& a, const DType& b) {
  if (a.kind() != b.kind()) return a.kind() > b.kind() ? a : b;
  if (a == b) return a;
  const DType& wide = a.bits() >= b.bits() ? a : b;
  const DType& narrow = a.bits() >= b.bits() ? b : a;
  if (a.kind() == DTypeKind::kFloat)
    return wide.bits() > narrow.bits() && wide.bits() >= 16 ? wide : dtype_of(Lane::kFloat32);
  if (a.row().is_signed == b.row().is_signed) return wide;
  if (wide.row().is_signed && wide.bits() > narrow.bits()) return wide;
  return builtin_dtype(fmt::format("int{}", std::min<int64_t>(64, 2 * wide.bits())));
}

// Within one kind, a tensor's dtype beats a scalar tensor's, and that beats a number's.
int standing_of(const Term& term) { return term->is_literal ? 0 : term->shape.empty() ? 1 : 2; }

Shape broadcast_shape(const Shape& a, const Shape& b) {
  if (std::optional<Shape> shape = common_shape(a, b)) return *std::move(shape);
  fail(ErrorKind::kUsage,
       "the shapes {} and {} do not broadcast; from the last axis on, extents must be equal or 1, "
       "and [..., None] adds an axis",
       to_string(a), to_string(b));
}

void become(TermNode& node, Lane lane) {
  node.dtype = dtype_of(lane);
  // Python works out what is typed in float64.
  node.lane = node.is_literal && is_float(lane) ? Lane::kFloat64 : lane;
}

// Returns the operation that does the job for the node's type, which it may widen.
Op fit_types(Op op, TermNode& node) {
  if (op >= Op::kAnd && op <= Op::kShiftRight && is_float(node.lane)) {
    fail(ErrorKind::kUsage,
         "operations on bits take integers or bools, not {}; put each comparison in parentheses, "
         "as in (x > 0) & (x < 1)",
         node.dtype.name());
  }
  if (op <= Op::kIsFinite && !is_float(node.lane)) become(node, Lane::kFloat32);
  if (node.lane != Lane::kBool) return op;
  if (op == Op::kAdd || op == Op::kMaximum) return Op::kOr;
  if (op == Op::kMultiply || op == Op::kMinimum) return Op::kAnd;
  if (op == Op::kAbs || op == Op::kSign) return Op::kCopy;
  if (op == Op::kSubtract || op == Op::kNegate)
    fail(ErrorKind::kUsage, "bools have no minus; use ^ or ~, or cast one with int64(...)");
  if (op < Op::kAnd || op == Op::kShiftLeft || op == Op::kShiftRight) become(node, Lane::kInt64);
  return op;
}

Term folded(TermNode node) {
  if (!std::ranges::all_of(node.arguments, [](const Term& t) { return t->constant.has_value(); }))
    return std::make_shared<const TermNode>(std::move(node));
  std::array<uint64_t, 3> values{};
  Strips in{};
  for (size_t i = 0; i < node.arguments.size(); ++i) {
    const bool is_condition = node.op == Op::kWhere && i == 0;
    values.at(i) = constant_as(node.arguments[i], is_condition ? Lane::kBool : node.argument_lane);
    in.at(i) = reinterpret_cast<const uint8_t*>(&values.at(i));
  }
  uint64_t bits = 0;
  const Fault fault =
      apply_op(node.op, node.argument_lane, in, reinterpret_cast<uint8_t*>(&bits), 1);
  if (fault != Fault::kNone) fail_with(fault);
  return with_constant(std::move(node), bits);
}

}  // namespace

const DType& dtype_of(Lane lane) {
  static const std::array dtypes = {builtin_dtype("bool"), builtin_dtype("int64"),
                                    builtin_dtype("float32"), builtin_dtype("float64")};
  return dtypes.at(static_cast<size_t>(lane));
}

Term term_of(const Tensor& tensor) {
  return with_error_context(tensor, [&] {
    payload_of(tensor);
    Tensor values = with_values(tensor);
    require_values(values.dtype, "arithmetic");
    if (values.dtype.kind() == DTypeKind::kComplex) {
      fail(ErrorKind::kUnsupported,
           "arithmetic takes real values, not {}; `view(dtype)={}` puts the parts side by side",
           values.dtype.name(), part_of(values.dtype).name());
    }
    return std::make_shared<const TermNode>(
        TermNode{values.shape, values.dtype, lane_for(values.dtype), false, values});
  });
}

Term literal(bool value) {
  return with_constant({{}, dtype_of(Lane::kBool), Lane::kBool, true}, value ? 1 : 0);
}

Term literal(int64_t value) {
  return with_constant({{}, dtype_of(Lane::kInt64), Lane::kInt64, true}, value);
}

Term literal(double value) {
  return with_constant({{}, dtype_of(Lane::kFloat32), Lane::kFloat64, true},
                       std::bit_cast<uint64_t>(value));
}

Term term_like(const Term& model, Tensor stored) {
  TermNode node{stored.shape, model->dtype, model->lane, model->is_literal};
  node.stored = std::move(stored);
  return std::make_shared<const TermNode>(std::move(node));
}

Tensor array_of(const DType& dtype, Shape shape, PayloadPtr payload) {
  Tensor tensor{.dtype = dtype, .shape = std::move(shape), .payload = std::move(payload)};
  tensor.layout = Layout::row_major(tensor.shape.size());
  checked_nbytes(tensor);
  return tensor;
}

TermNode common_type(std::span<const Term> terms) {
  const auto rank = [](const Term& term) {
    return std::pair(term->dtype.kind(), standing_of(term));
  };
  const Term& lead = *std::ranges::max_element(terms, {}, rank);
  TermNode node{.dtype = lead->dtype};
  node.is_literal = std::ranges::all_of(terms, &TermNode::is_literal);
  for (const Term& term : terms) {
    if (rank(term) == rank(lead)) node.dtype = promoted(node.dtype, term->dtype);
    const bool yields = term->is_literal && !node.is_literal;
    node.lane = std::max(node.lane, yields ? lane_for(term->dtype) : term->lane);
  }
  return node;
}

Term elementwise(Op op, std::vector<Term> arguments) {
  if (op >= Op::kFloor && op <= Op::kRound && !is_float(arguments[0]->lane)) return arguments[0];
  TermNode node = common_type(std::span(arguments).subspan(op == Op::kWhere ? 1 : 0));
  if (node.is_literal && !arguments[0]->is_literal) {
    node.is_literal = false;
    node.lane = lane_for(node.dtype);
  }
  node.op = fit_types(op, node);
  node.argument_lane = node.lane;
  if (gives_bool(op)) become(node, Lane::kBool);
  for (const Term& argument : arguments) node.shape = broadcast_shape(node.shape, argument->shape);
  array_of(dtype_of(node.lane), node.shape);  // for its checks
  if (op == Op::kPower && is_float(node.lane) && arguments[1]->constant &&
      std::bit_cast<double>(constant_as(arguments[1], Lane::kFloat64)) == 2) {
    node.op = Op::kMultiply;  // the same result, many times sooner
    arguments[1] = arguments[0];
  }
  node.arguments = std::move(arguments);
  return folded(std::move(node));
}

Term in_lane(const Term& term, Lane lane) {
  if (term->lane == lane) return term;
  TermNode node{term->shape, dtype_of(lane), lane};
  node.argument_lane = lane;
  node.arguments = {term};
  return folded(std::move(node));
}

uint64_t constant_as(const Term& term, Lane lane) {
  const uint64_t bits = term->constant.value();
  if (term->lane == lane) return bits;
  uint64_t result = 0;
  cast_elements(dtype_of(term->lane), dtype_of(lane), Overflow::kAllow,
                reinterpret_cast<const uint8_t*>(&bits), reinterpret_cast<uint8_t*>(&result), 1);
  return result;
}

void fail_with(Fault fault, std::string_view place) {
  fail(ErrorKind::kOverflow, "{}{}; to compute in floats, cast an operand with float64(...)",
       fault == Fault::kOverflow      ? "an integer overflows int64"
       : fault == Fault::kZeroDivisor ? "an integer is divided by zero"
                                      : "an integer has a negative exponent or shift",
       place);
}

}  // namespace tensorctl
