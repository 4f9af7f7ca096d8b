// Every fact about a dtype stands in one row of one table.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "core/float_format.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

struct DTypeRow {
  std::string name;
  DTypeKind kind = DTypeKind::kOpaque;
  std::int64_t bits = 8;
  std::string_view aliases;      // lower case, separated by spaces
  std::string_view safetensors;  // its name there; empty if that format lacks it
  bool is_signed = false;        // integers
  FloatFormat format;            // floats
  std::string_view part;         // complex: the dtype of each half
  std::int64_t block = 1;
  int ggml_id = -1;

  // Narrower than a byte, or not a whole number of bytes.
  bool is_packed() const { return bits % 8 != 0; }
  // Bytes an element, once packed elements have been given a byte each.
  std::int64_t width() const { return bits / 8 + (is_packed() ? 1 : 0); }
  // The bits of an integer.
  std::uint64_t mask() const { return ~std::uint64_t{0} >> (64 - bits); }
  std::int64_t lowest() const { return is_signed ? -static_cast<std::int64_t>(highest()) - 1 : 0; }
  std::uint64_t highest() const { return is_signed ? mask() >> 1 : mask(); }
};

std::span<const DTypeRow> dtype_table();

// `row` must be in the table.
DType dtype_of(const DTypeRow& row);

// `name` must be a canonical name in the table.
DType builtin_dtype(std::string_view name);

// The dtype of each half of a complex type; any other dtype is its own part.
DType part_of(const DType& dtype);

DType opaque_dtype(std::string name, std::int64_t bits, std::int64_t block = 1);

inline bool is_float8(const DType& dtype) {
  return dtype.kind() == DTypeKind::kFloat && dtype.bits() == 8;
}

// Throws unless elements are numbers. `job` names what needs them: "a cast".
void require_values(const DType& dtype, std::string_view job);

}  // namespace tensorctl
