#include "torch/pickler.h"

#include <fmt/core.h>

#include <bit>
#include <utility>

#include "torch/storage.h"

namespace tensorctl {

void Pickler::text(std::string_view text) {
  raw("X");
  operand(static_cast<uint32_t>(text.size()));
  raw(text);
}

void Pickler::integer(int64_t value) {
  if (std::in_range<int32_t>(value)) {
    raw("J");
    operand(static_cast<int32_t>(value));
  } else {
    raw("\x8a\x08");
    operand(value);
  }
}

void Pickler::real(double value) {
  raw("G");
  operand(__builtin_bswap64(std::bit_cast<uint64_t>(value)));
}

void Pickler::global(std::string_view module, std::string_view name) {
  const std::string opcode = fmt::format("c{}\n{}\n", module, name);
  if (const auto known = globals_.find(opcode); known != globals_.end())
    return recall(known->second);
  raw(opcode);
  globals_[opcode] = remember();
}

// Dtypes without a storage class use an untyped storage, counted in bytes, and name themselves.
void Pickler::tensor(const Tensor& tensor, size_t storage, bool requires_grad) {
  Shape shape = tensor.shape;
  if (is_float4(tensor.dtype)) shape.back() /= 2;
  const std::string_view storage_class = storage_class_of(tensor.dtype);
  const bool typed = !storage_class.empty();
  global("torch._utils", typed ? "_rebuild_tensor_v2" : "_rebuild_tensor_v3");
  raw("((");
  text("storage");
  global(typed ? "torch" : "torch.storage", typed ? storage_class : "UntypedStorage");
  text(std::to_string(storage));
  text(to_string(tensor.device));
  integer(typed ? element_count(shape) : tensor.nbytes());
  raw("tQ");
  integer(0);
  tuple(shape);
  tuple(strides(shape, tensor.layout).value());
  raw(requires_grad ? "\x88" : "\x89");
  global("collections", "OrderedDict");
  raw(")R");  // no hooks
  if (!typed) global("torch", tensor.dtype.name() + (is_float4(tensor.dtype) ? "_x2" : ""));
  raw("tR");
}

uint32_t Pickler::remember() {
  memo_opcode('q', 'r', remembered_);
  return remembered_++;
}

void Pickler::recall(uint32_t index) { memo_opcode('h', 'j', index); }

void Pickler::tuple(const Shape& values) {
  raw("(");
  for (const int64_t value : values) integer(value);
  raw("t");
}

void Pickler::memo_opcode(char narrow, char wide, uint32_t index) {
  bytes_ += index < 256 ? narrow : wide;
  index < 256 ? operand(static_cast<uint8_t>(index)) : operand(index);
}

}  // namespace tensorctl
