// A tree of operations by element becomes a short program, which runs on strips that stay in the
// first-level cache. Its leaves are the inputs of one stage. A part of the tree that has fewer
// elements than the result is computed by itself, and broadcast.
#include "ops/compute/fuse.h"

#include <algorithm>
#include <map>

#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/shape.h"
#include "kernels/cast.h"
#include "ops/gather/broadcast.h"
#include "ops/values/elements.h"
#include "pipeline/derived.h"
#include "pipeline/stage.h"

namespace tensorctl {
namespace {

constexpr int64_t kStripElements = 1024;
constexpr int64_t kRegisterBytes = 8 * kStripElements;
// For the blocks of all the inputs of one task.
constexpr int64_t kMostInputBytes = 16 << 20;

// One strip's worth of one quantity.
struct Value {
  enum class Kind { kInput, kConstant, kConversion, kOperation };
  Kind kind = Kind::kInput;
  DType dtype;
  std::vector<size_t> arguments;  // earlier values
  Op op = Op::kCopy;
  Lane argument_lane = Lane::kBool;
  uint64_t constant = 0;
  size_t place = 0;  // which input of the stage, or else which register
};

// The last value is the result, and is neither an input nor a constant.
struct Program {
  std::vector<Value> values;
  size_t registers = 0;
  Shape shape;
};

class Compiler {
 public:
  explicit Compiler(const Term& root) : count_(element_count(root->shape)) {
    program_.shape = root->shape;
    const size_t result = value_for(root, root->lane);
    if (program_.values[result].kind <= Value::Kind::kConstant)
      add({Value::Kind::kOperation, dtype_of(root->lane), {result}, Op::kCopy, root->lane});
    assign_registers();
  }

  const Program& program() const { return program_; }
  const std::vector<StageInput>& inputs() const { return inputs_; }

 private:
  size_t add(Value value) {
    program_.values.push_back(std::move(value));
    return program_.values.size() - 1;
  }

  size_t value_for(const Term& term, Lane lane) {
    const auto key = std::pair(term.get(), lane);
    if (const auto known = converted_.find(key); known != converted_.end()) return known->second;
    if (term->constant) {
      return converted_[key] = add({.kind = Value::Kind::kConstant,
                                    .dtype = dtype_of(lane),
                                    .constant = constant_as(term, lane)});
    }
    const size_t own = own_value(term);
    if (program_.values[own].dtype == dtype_of(lane)) return own;
    return converted_[key] = add({Value::Kind::kConversion, dtype_of(lane), {own}});
  }

  size_t own_value(const Term& term) {
    if (const auto known = own_.find(term.get()); known != own_.end()) return known->second;
    if (term->stored || element_count(term->shape) != count_)
      return own_[term.get()] = add_input(tensor_of(term));
    std::vector<size_t> arguments;
    for (const Term& argument : term->arguments) {
      const bool is_condition = term->op == Op::kWhere && arguments.empty();
      arguments.push_back(value_for(argument, is_condition ? Lane::kBool : term->argument_lane));
    }
    return own_[term.get()] = add({Value::Kind::kOperation, dtype_of(term->lane),
                                   std::move(arguments), term->op, term->argument_lane});
  }

  size_t add_input(Tensor tensor) {
    if (element_count(tensor.shape) != count_)
      tensor = broadcast_to(logical(tensor), program_.shape);
    inputs_.push_back({values_of(tensor, "arithmetic"), tensor.dtype.row().width(),
                       tensor.source ? std::optional(tensor) : std::nullopt});
    if (tensor.dtype.kind() != DTypeKind::kBool)
      return add({.dtype = tensor.dtype, .place = inputs_.size() - 1});
    // A stored bool may be any byte.
    const size_t bytes = add({.dtype = builtin_dtype("uint8"), .place = inputs_.size() - 1});
    return add({Value::Kind::kConversion, tensor.dtype, {bytes}});
  }

  // A register is used again once its value has been, except a constant's.
  void assign_registers() {
    std::vector<Value>& values = program_.values;
    std::vector<size_t> uses(values.size());
    for (const Value& value : values) {
      for (const size_t argument : value.arguments) ++uses[argument];
    }
    std::vector<size_t> idle;
    for (Value& value : values) {
      if (value.kind == Value::Kind::kInput) continue;
      if (idle.empty() || value.kind == Value::Kind::kConstant)
        idle.push_back(program_.registers++);
      value.place = idle.back();
      idle.pop_back();
      for (const size_t argument : value.arguments) {
        if (--uses[argument] == 0 && values[argument].kind > Value::Kind::kConstant)
          idle.push_back(values[argument].place);
      }
    }
  }

  int64_t count_;
  Program program_;
  std::vector<StageInput> inputs_;
  std::map<const TermNode*, size_t> own_;
  std::map<std::pair<const TermNode*, Lane>, size_t> converted_;
};

// The program at work on one block.
class Machine {
 public:
  explicit Machine(const Program& program)
      : program_(program),
        registers_(std::make_unique_for_overwrite<Register[]>(program.registers)),
        strips_(program.values.size()) {}

  void run(std::span<const Bytes> in, MutableBytes out, int64_t offset) {
    const std::vector<Value>& values = program_.values;
    const int64_t width = values.back().dtype.row().width();
    const int64_t total = std::ssize(out) / width;
    for (int64_t done = 0; done < total; done += kStripElements) {
      const int64_t count = std::min(kStripElements, total - done);
      for (size_t i = 0; i < values.size(); ++i) {
        const Value& value = values[i];
        if (value.kind == Value::Kind::kInput) {
          strips_[i] = &in[value.place][done * value.dtype.row().width()];
          continue;
        }
        uint8_t* to = i + 1 == values.size() ? &out[done * width] : registers_[value.place].data();
        strips_[i] = to;
        if (value.kind == Value::Kind::kConstant) {
          if (done == 0) fill(value, to, count);
        } else if (step(value, 0, to, count) != Fault::kNone) {
          refuse(value, offset / width + done, to);
        }
      }
    }
  }

 private:
  struct alignas(kCacheLine) Register : std::array<uint8_t, kRegisterBytes> {};

  static void fill(const Value& value, uint8_t* to, int64_t count) {
    const int64_t width = value.dtype.row().width();
    for (int64_t i = 0; i < count; ++i) store(to + i * width, value.constant);
  }

  // On `count` elements of the strip, from its element `first`.
  Fault step(const Value& value, int64_t first, uint8_t* to, int64_t count) const {
    Strips in{};
    for (size_t i = 0; i < value.arguments.size(); ++i) {
      const size_t argument = value.arguments[i];
      in[i] = strips_[argument] + first * program_.values[argument].dtype.row().width();
    }
    if (value.kind == Value::Kind::kOperation)
      return apply_op(value.op, value.argument_lane, in, to, count);
    const CastCounts counts = cast_elements(program_.values[value.arguments[0]].dtype, value.dtype,
                                            Overflow::kAllow, in[0], to, count);
    const bool wrapped = counts.overflowed > 0 && value.dtype.kind() == DTypeKind::kInteger;
    return wrapped ? Fault::kOverflow : Fault::kNone;
  }

  [[noreturn]] void refuse(const Value& value, int64_t position, uint8_t* scratch) const {
    int64_t first = 0;
    while (step(value, first, scratch, 1) == Fault::kNone) ++first;
    fail_with(step(value, first, scratch, 1), at_index(position + first, program_.shape));
  }

  const Program& program_;
  std::unique_ptr<Register[]> registers_;
  std::vector<const uint8_t*> strips_;  // for each value
};

}  // namespace

Tensor computed(const Term& term) {
  const DType& dtype = dtype_of(term->lane);
  if (term->stored && term->stored->dtype == dtype && (term->lane != Lane::kBool || term->constant))
    return logical(*term->stored);
  Tensor result = array_of(dtype, term->shape, memory_payload(""));
  if (result.nbytes() == 0) return result;
  const Compiler compiler(term);
  const auto program = std::make_shared<const Program>(compiler.program());
  int64_t input_width = 0;
  for (const StageInput& input : compiler.inputs()) input_width += input.unit;
  const int64_t width = width_of(term->lane);
  const int64_t steps = std::ranges::count(program->values, Value::Kind::kOperation, &Value::kind);
  result.payload = staged(
      compiler.inputs(),
      {.description = fmt::format("compute {} by element, giving {}", counted(steps, "operation"),
                                  dtype.name()),
       .size = result.nbytes(),
       .out_unit = width,
       .start = stateless([program](std::span<const Bytes> in, MutableBytes out, int64_t offset) {
         Machine(*program).run(in, out, offset);
       }),
       .longest_block = kMostInputBytes / input_width * width});
  return result;
}

Tensor tensor_of(const Term& term) { return term->stored ? *term->stored : computed(term); }

Tensor narrowed(const Term& term, const DType& dtype, const CastOptions& options) {
  return cast(logical(tensor_of(term)), dtype, options);
}

Term with_rereading(const Term& argument, std::string description,
                    const std::function<Term(const Term&)>& use) {
  const Term leaf = term_like(argument, tensor_of(argument));
  Term direct = use(leaf);
  const PayloadPtr& source = leaf->stored.value().payload;
  if (source->can_map()) return direct;
  Tensor result = tensor_of(direct);
  result.payload =
      derived({source}, result.nbytes(), "set those bytes aside, and " + std::move(description),
              [leaf, use](const Context& context) {
                Tensor copy = leaf->stored.value();
                copy.payload = at_rest(context, copy.payload);
                return tensor_of(use(term_like(leaf, copy))).payload;
              });
  return term_like(direct, result);
}

}  // namespace tensorctl
