// Dtypes by name.
#include "tensorctl/tensor.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "core/dtype_table.h"
#include "core/element_text.h"
#include "core/fail.h"
#include "core/scalar.h"
#include "core/strings.h"

namespace tensorctl {
namespace {

struct Ambiguity {
  std::string_view names;
  std::string_view choices;
};

// NumPy's short forms count bytes where ours count bits, and C, NumPy and torch disagree about
// the plain words.
constexpr std::array<Ambiguity, 14> kAmbiguities = {{
    {"float", "float32 or float64"},
    {"int long", "int32 or int64"},
    {"uint", "uint32 or uint64"},
    {"byte char", "int8 or uint8"},
    {"complex", "complex64 or complex128"},
    {"fp8 float8", "float8_e4m3fn or float8_e5m2"},
    {"e4m3 fp8_e4m3", "float8_e4m3fn or float8_e4m3fnuz"},
    {"f8", "float64, float8_e4m3fn or float8_e5m2"},
    {"f4", "float32 or float4_e2m1fn"},
    {"i4", "int32 or int4"},
    {"u4", "uint32 or uint4"},
    {"i2", "int16 or int2"},
    {"u2", "uint16 or uint2"},
    {"float4_e2m1fn_x2", "float4_e2m1fn (whose shapes count elements, not pairs)"},
}};

const Ambiguity* find_ambiguity(std::string_view key) {
  for (const Ambiguity& ambiguity : kAmbiguities) {
    const auto names = split(ambiguity.names, ' ');
    if (std::find(names.begin(), names.end(), key) != names.end()) return &ambiguity;
  }
  return nullptr;
}

std::vector<std::string> aliases_of(const DTypeRow& row) {
  std::vector<std::string> aliases;
  for (const std::string_view alias : split(row.aliases, ' ')) {
    if (!alias.empty()) aliases.emplace_back(alias);
  }
  const std::string foreign = lower_case(row.safetensors);
  if (!foreign.empty() && foreign != row.name &&
      std::find(aliases.begin(), aliases.end(), foreign) == aliases.end()) {
    aliases.emplace_back(row.safetensors);
  }
  return aliases;
}

const std::unordered_map<std::string, const DTypeRow*>& rows_by_name() {
  static const auto index = [] {
    std::unordered_map<std::string, const DTypeRow*> rows;
    for (const DTypeRow& row : dtype_table()) {
      rows[row.name] = &row;
      for (const std::string& alias : aliases_of(row)) {
        // "F4" is safetensors' float4 only in capitals: "f4" is float32 to NumPy.
        const std::string lower = lower_case(alias);
        rows[find_ambiguity(lower) != nullptr ? alias : lower] = &row;
      }
    }
    return rows;
  }();
  return index;
}

std::string without_prefix(std::string_view name) {
  const std::string lower = lower_case(name);
  return lower.starts_with("torch.") ? lower.substr(6) : lower;
}

const DTypeRow* find_row(std::string_view name) {
  const auto& rows = rows_by_name();
  auto found = rows.find(std::string(name));
  if (found == rows.end()) found = rows.find(lower_case(name));
  if (found == rows.end()) found = rows.find(without_prefix(name));
  return found == rows.end() ? nullptr : found->second;
}

[[noreturn]] void fail_unknown(std::string_view name) {
  const std::string key = without_prefix(name);
  if (const Ambiguity* ambiguity = find_ambiguity(key)) {
    fail(ErrorKind::kUsage, "the dtype {} is ambiguous; say {}", quote(name), ambiguity->choices);
  }
  std::vector<std::pair<size_t, std::string>> ranked;
  for (const DTypeRow& row : dtype_table()) {
    size_t distance = row.name.starts_with(key) ? 0 : edit_distance(key, row.name);
    for (const std::string& alias : aliases_of(row)) {
      distance = std::min(distance, edit_distance(key, lower_case(alias)));
    }
    if (distance <= 2) ranked.emplace_back(distance, row.name);
  }
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  std::vector<std::string> likely;
  for (const auto& [distance, candidate] : ranked) {
    if (likely.size() < 3 && distance == ranked[0].first) likely.push_back(candidate);
  }
  fail(ErrorKind::kUsage,
       "unknown dtype {}; {}`list_dtypes()` lists them, and any other needs its width in bits",
       quote(name), likely.empty() ? "" : "did you mean " + join_choices(likely) + "? ");
}

DTypeSummary summarise(const DTypeRow& row) {
  DTypeSummary summary{.dtype = dtype_of(row), .aliases = aliases_of(row)};
  if (!summary.dtype.has_values()) return summary;
  const DType part = part_of(summary.dtype);
  const DTypeRow& real = part.row();
  // In full: the shortest text for e8m0's 2^127 would be 2e+38.
  const auto text = [&](std::uint64_t code) {
    if (real.kind != DTypeKind::kFloat) return format_real(real, code);
    return fmt::format("{}", static_cast<double>(decode_real(real, code)));
  };
  if (real.kind == DTypeKind::kFloat) {
    const FloatFormat& format = real.format;
    summary.lowest = text(format.has_zero() ? format.sign_bit() | format.max_code() : 0);
    summary.highest = text(format.max_code());
    summary.smallest = text(format.has_zero() ? 1 : 0);
    summary.has_infinity = format.has_infinity();
    summary.has_nan = format.has_nan();
  } else {
    summary.lowest = text(static_cast<std::uint64_t>(real.lowest()) & real.mask());
    summary.highest = text(real.highest());
    summary.smallest = text(1);
  }
  return summary;
}

}  // namespace

DType::DType() {
  static const DType uint8 = builtin_dtype("uint8");
  row_ = uint8.row_;
}

const std::string& DType::name() const { return row_->name; }
DTypeKind DType::kind() const { return row_->kind; }
std::int64_t DType::bits() const { return row_->bits; }
std::int64_t DType::block() const { return row_->block; }

bool operator==(const DType& a, const DType& b) {
  return a.row_ == b.row_ ||
         (a.bits() == b.bits() && a.block() == b.block() && a.name() == b.name());
}

DType parse_dtype(std::string_view name, std::optional<std::int64_t> bits, std::int64_t block) {
  if (const DTypeRow* row = find_row(name)) {
    if ((bits && *bits != row->bits) || (block != 1 && block != row->block)) {
      fail(ErrorKind::kUsage, "{} takes {} bits for {}, not {} for {}", row->name, row->bits,
           counted(row->block, "element"), bits.value_or(row->bits), block);
    }
    return dtype_of(*row);
  }
  if (!bits || name.empty() || find_ambiguity(without_prefix(name)) != nullptr) fail_unknown(name);
  // NumPy has strings of no characters, so a width of 0 is allowed.
  if (*bits < 0 || block < 1 || (block > 1 && *bits % 8 != 0)) {
    fail(ErrorKind::kUsage,
         "the dtype {} cannot take {} bits for {}; a width is not negative, and a block is whole "
         "bytes",
         quote(name), *bits, counted(block, "element"));
  }
  return opaque_dtype(std::string(name), *bits, block);
}

std::string_view to_string(DTypeKind kind) {
  constexpr std::array<std::string_view, 6> kNames = {"bool",    "integer",         "float",
                                                      "complex", "block-quantized", "opaque"};
  return kNames.at(static_cast<size_t>(kind));
}

std::vector<DTypeSummary> list_dtypes() {
  std::vector<DTypeSummary> summaries;
  for (const DTypeRow& row : dtype_table()) summaries.push_back(summarise(row));
  return summaries;
}

}  // namespace tensorctl
