// A typed computation. Operations by element only grow a tree of terms. Everything else takes the
// tree as a lazy tensor, which is one fused pass, and gives a leaf.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/arithmetic.h"
#include "tensorctl/transform.h"

namespace tensorctl {

struct TermNode;
using Term = std::shared_ptr<const TermNode>;

struct TermNode {
  Shape shape;
  DType dtype;              // what torch would give; no value is narrowed to it on the way
  Lane lane = Lane::kBool;  // what its values are, to an operation that takes them
  bool is_literal = false;  // of typed numbers alone, so it takes its neighbour's dtype

  // A leaf. Its dtype is any that has real values.
  std::optional<Tensor> stored;
  // A leaf of one number that is known already, as the bytes of `lane`.
  std::optional<uint64_t> constant;

  // Otherwise:
  Op op = Op::kCopy;
  Lane argument_lane = Lane::kBool;
  std::vector<Term> arguments;
};

const DType& dtype_of(Lane lane);

// Throws for a dtype without real values. ggml's blocks are decoded.
Term term_of(const Tensor& tensor);

Term literal(bool value);
Term literal(int64_t value);
Term literal(double value);

// A leaf that has the type of `model`.
Term term_like(const Term& model, Tensor stored);

// A row-major tensor without a name. With no payload, it is only a description.
Tensor array_of(const DType& dtype, Shape shape, std::shared_ptr<const Payload> payload = {});

// The dtype, lane and literalness that these have together. Its shape is not set.
TermNode common_type(std::span<const Term> terms);

// Broadcasts, and works out constants at once.
Term elementwise(Op op, std::vector<Term> arguments);

// The same values, to be computed with in another lane.
Term in_lane(const Term& term, Lane lane);

// A constant as one of its lane's dtype, or converted to another. Integers do not fit every float.
uint64_t constant_as(const Term& term, Lane lane);

inline Term operator+(const Term& a, const Term& b) { return elementwise(Op::kAdd, {a, b}); }
inline Term operator-(const Term& a, const Term& b) { return elementwise(Op::kSubtract, {a, b}); }
inline Term operator*(const Term& a, const Term& b) { return elementwise(Op::kMultiply, {a, b}); }
inline Term operator/(const Term& a, const Term& b) { return elementwise(Op::kDivide, {a, b}); }

// `place` is " at index 1,2", or empty.
[[noreturn]] void fail_with(Fault fault, std::string_view place = {});

}  // namespace tensorctl
