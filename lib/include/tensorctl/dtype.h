// Element types.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorctl {

enum class DTypeKind { kBool, kInteger, kFloat, kComplex, kBlockQuantized, kOpaque };

struct DTypeRow;

// A cheap value. Get one from parse_dtype; the default is uint8.
class DType {
 public:
  DType();
  explicit DType(std::shared_ptr<const DTypeRow> row) : row_(std::move(row)) {}

  // The canonical name, such as "bfloat16".
  const std::string& name() const;
  DTypeKind kind() const;
  // The width of block() elements.
  std::int64_t bits() const;
  // 1, except for block-quantized types.
  std::int64_t block() const;
  // Whether single elements are numbers, as casts and scans need.
  bool has_values() const { return kind() <= DTypeKind::kComplex; }

  // The library's private facts about the type.
  const DTypeRow& row() const { return *row_; }

  friend bool operator==(const DType& a, const DType& b);

 private:
  std::shared_ptr<const DTypeRow> row_;
};

// Takes canonical names in any letter case, a "torch." prefix, safetensors' names and short forms
// such as "bf16". Given `bits` (the width of `block` elements), any other name is an opaque
// dtype, and a known name must have that width.
DType parse_dtype(std::string_view name, std::optional<std::int64_t> bits = {},
                  std::int64_t block = 1);

// "bool", "integer", "float", "complex", "block-quantized" or "opaque".
std::string_view to_string(DTypeKind kind);

struct DTypeSummary {
  DType dtype;
  std::vector<std::string> aliases;
  // The lowest and highest finite values and the smallest positive one. Empty without values.
  std::string lowest, highest, smallest;
  bool has_infinity = false;
  bool has_nan = false;
};

// Every dtype that is known by name.
std::vector<DTypeSummary> list_dtypes();

}  // namespace tensorctl
