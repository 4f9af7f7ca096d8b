#include "model/convert/casting.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/fail.h"
#include "model/cast_rules.h"
#include "ops/values/cast.h"

namespace tensorctl {

Casting::Casting(const ModelCast& settings)
    : to_(settings.to),
      rules_(settings.rules),
      options_{settings.overflow, std::make_shared<CastTally>()},
      keeps_(rules_.keep) {}

void Casting::apply(ModelBatch& batch, const Quantization& quantization,
                    const std::unordered_set<std::string>& exempt) {
  if (!to_) return;
  // The rules are judged over all the parts together.
  std::vector<Tensor*> tensors;
  for (ModelPart& part : batch) {
    for (Tensor& tensor : part.bundle.tensors) {
      if (!exempt.contains(tensor.name)) tensors.push_back(&tensor);
    }
  }
  if (tensors.empty()) return;
  rules_.quantization = quantization;
  const std::vector<CastChoice> choices = choose_casts_among(tensors, *to_, rules_);
  Caster caster(*to_, options_);
  for (size_t i = 0; i < tensors.size(); ++i) {
    ++counts_.at(static_cast<size_t>(choices[i]));
    keeps_.match(tensors[i]->name);
    if (choices[i] == CastChoice::kCast) *tensors[i] = caster.cast(*tensors[i]);
  }
  if (first_file_.empty()) first_file_ = tensors[0]->origin().file;
}

void Casting::require_effect() const {
  const auto any = [&](CastChoice choice) { return counts_.at(static_cast<size_t>(choice)) > 0; };
  const Message left = describe_left();
  if (!to_ || any(CastChoice::kCast) || any(CastChoice::kQuantized) || left.text.empty()) return;
  throw error_with(ErrorKind::kUsage,
                   say("`ModelCast::to={}` applies to no tensor, for it leaves ", to_->name()) +
                       left +
                       say("; narrow `CastRules::keep`, choose with `ModelSource::include`, or "
                           "pass `CastRules::cast_all`"),
                   first_file_);
}

Message Casting::describe_left() const {
  Message left;
  const auto add = [&](CastChoice choice, std::string_view noun, const Message& why) {
    const std::int64_t count = counts_.at(static_cast<size_t>(choice));
    if (count > 0)
      left = left + say("{}{}", left.text.empty() ? "" : ", ", counted(count, noun)) + why;
  };
  add(CastChoice::kOtherKind, "non-float tensor", {});
  add(CastChoice::kScalar, "scalar", {});
  add(CastChoice::kKept, "tensor", say(" named by `CastRules::keep`"));
  add(CastChoice::kQuantized, "tensor",
      say(" of quantized codes or scales (see `ModelSource::dequantize`)"));
  return left;
}

void Casting::write_notes(const Context& context) const {
  if (!to_) return;
  if (const Message left = describe_left(); !left.text.empty()) {
    note(context, say("not cast to {}: ", to_->name()) + left);
  }
  note_idle_keeps(keeps_, context);
  note_cast_losses(*options_.tally, "the cast to " + to_->name(), context);
}

void note_idle_keeps(const NamePatterns& keeps, const Context& context) {
  for (const std::string& keep : keeps.unmatched())
    note(context, "`CastRules::keep='{}'` matches no tensor", keep);
}

void note_cast_losses(const CastTally& tally, std::string_view step, const Context& context) {
  if (tally.dropped_fractions) {
    note(context, "in {}, fractions were dropped; to round instead, use `eval_model()='round(x)'`",
         step);
  }
  std::vector<std::string> losses;
  if (const std::int64_t count = tally.overflowed; count > 0) {
    losses.push_back(counted(count, "value") + " overflowed");
  }
  if (const std::int64_t count = tally.flushed; count > 0) {
    losses.push_back(counted(count, "nonzero value") + " became zero");
  }
  if (!losses.empty()) {
    note(context, "in {}, {}", step, fmt::join(losses, " and "));
  }
}

}  // namespace tensorctl
