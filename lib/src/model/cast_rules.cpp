#include "model/cast_rules.h"

#include <set>

#include "core/dtype_table.h"
#include "core/fail.h"

namespace tensorctl {
namespace {

std::string list_kinds(const std::set<DTypeKind>& kinds) {
  std::string text;
  for (const DTypeKind kind : kinds) {
    text += (text.empty() ? "" : ", ") + std::string(to_string(kind));
  }
  return text;
}

void refuse_if_float8(const Tensor& tensor, const DType& to) {
  if (!is_float8(tensor.dtype) || tensor.dtype == to) return;
  throw error_with(
      ErrorKind::kUsage,
      say("this {} tensor has a scale companion, so a plain cast would give unscaled values; pass "
          "`ModelSource::dequantize` to apply the scale, `CastRules::keep` to leave it, or "
          "`CastRules::cast_all` to cast it all the same",
          tensor.dtype.name()),
      tensor.origin().file, tensor.name);
}

}  // namespace

std::vector<CastChoice> choose_casts(const std::vector<Tensor>& tensors, const DType& to,
                                     const CastRules& rules) {
  std::vector<const Tensor*> places;
  places.reserve(tensors.size());
  for (const Tensor& tensor : tensors) places.push_back(&tensor);
  return choose_casts_among(places, to, rules);
}

std::vector<CastChoice> choose_casts_among(std::span<const Tensor* const> tensors, const DType& to,
                                           const CastRules& rules) {
  std::vector<CastChoice> choices(tensors.size(), CastChoice::kCast);
  std::set<DTypeKind> kinds;
  std::set<DTypeKind> kinds_not_kept;
  bool any_larger = false;
  NamePatterns keep(rules.keep);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = *tensors[i];
    kinds.insert(tensor.dtype.kind());
    any_larger = any_larger || !tensor.shape.empty();
    const QuantizedRole::Kind role = rules.quantization && !rules.cast_all
                                         ? rules.quantization->role_of(tensor).kind
                                         : QuantizedRole::Kind::kPlain;
    if (keep.match(tensor.name)) {
      choices[i] = CastChoice::kKept;
    } else if (role != QuantizedRole::Kind::kPlain) {
      if (role == QuantizedRole::Kind::kCodes) refuse_if_float8(tensor, to);
      choices[i] = CastChoice::kQuantized;
    } else {
      kinds_not_kept.insert(tensor.dtype.kind());
    }
  }
  if (rules.cast_all) return choices;

  const bool to_float = to.kind() == DTypeKind::kFloat;
  if (!to_float && kinds_not_kept.size() > 1) {
    throw error_with(
        ErrorKind::kUsage,
        say("the tensors are of several kinds ({}), so `ModelCast::to={}` is refused; choose among "
            "them with `ModelSource::include` or `CastRules::keep`, or pass `CastRules::cast_all`",
            list_kinds(kinds_not_kept), to.name()),
        tensors[0]->origin().file);
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = *tensors[i];
    if (choices[i] != CastChoice::kCast) continue;
    if (to_float && kinds.size() > 1 && tensor.dtype.kind() != DTypeKind::kFloat) {
      choices[i] = CastChoice::kOtherKind;
    } else if (tensor.shape.empty() && any_larger) {
      choices[i] = CastChoice::kScalar;
    } else if (rules.scaled.contains(tensor.name)) {
      refuse_if_float8(tensor, to);
    }
  }
  return choices;
}

}  // namespace tensorctl
