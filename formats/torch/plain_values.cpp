#include "torch/plain_values.h"

#include "core/fail.h"

#include "core/element_text.h"
#include "core/limits.h"
#include "torch/numpy_values.h"

namespace tensorctl {
namespace {

using Kind = Value::Kind;

// Protocol 2 uses Python 2's name for the module.
bool is_builtin(std::string_view callee, const std::string& name) {
  return callee.ends_with(name) &&
         (callee == "builtins." + name || callee == "__builtin__." + name);
}

std::optional<std::string> numpy_scalar_json(Value value) {
  Tensor scalar;
  fill_from_numpy(scalar, value);
  if (!scalar.payload || !scalar.dtype.has_values()) return {};
  const std::vector<std::byte> bytes = read_bytes(scalar, {.threads = 1});
  std::string json;
  ElementText(scalar.dtype).append_json(json, reinterpret_cast<const uint8_t*>(bytes.data()));
  return json;
}

std::optional<std::string> scalar_json(Value value) {
  if (const std::optional<std::string> text = plain_text(value)) return json_string(*text);
  switch (value.kind()) {
    case Kind::kNone:
      return "null";
    case Kind::kBool:
      return value.integer() != 0 ? "true" : "false";
    case Kind::kInteger:
      return std::to_string(value.integer());
    case Kind::kFloat:
      return float_json(value.real());
    default:
      return numpy_callee(value) == "scalar" ? numpy_scalar_json(value) : std::nullopt;
  }
}

}  // namespace

std::optional<std::string> plain_text(Value value) {
  if (value.kind() >= Kind::kHugeInteger && value.kind() <= Kind::kGlobal) {
    return std::string(value.text());
  }
  if (!value.is(Kind::kObject)) return {};
  const std::string_view callee = value.callee().text();
  if (callee == "_codecs.encode") return std::string(value.arguments()[0].text());  // bytes
  if (callee != "torch.device" && !callee.starts_with("pathlib.")) return {};
  const Value parts = value.arguments();
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0 && !text.ends_with('/')) text += callee == "torch.device" ? ':' : '/';
    text += parts[i].is(Kind::kInteger) ? std::to_string(parts[i].integer())
                                        : std::string(parts[i].text());
    check_header_size(text.size());
  }
  return text;
}

std::optional<std::string> plain_json(Value value) {
  const std::string_view callee = value.is(Kind::kObject) ? value.callee().text() : "";
  if (callee == "torch.Size" || is_builtin(callee, "set") || is_builtin(callee, "frozenset")) {
    value = value.arguments()[0];
  }
  if (is_builtin(callee, "complex")) value = value.arguments();
  if (!value.is_sequence()) return scalar_json(value);
  std::string json = "[";
  for (size_t i = 0; i < value.size(); ++i) {
    const std::optional<std::string> item = scalar_json(value[i]);
    if (!item) return {};
    json += (i > 0 ? "," : "") + *item;
    check_header_size(json.size());
  }
  return json + "]";
}

std::string key_text(Value key) {
  if (std::optional<std::string> text = plain_text(key)) return *std::move(text);
  return plain_json(key).value_or("key");
}

}  // namespace tensorctl
