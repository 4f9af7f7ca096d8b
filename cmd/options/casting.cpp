#include "options/casting.h"

#include <fmt/format.h>

#include "tensorctl/error.h"

namespace tensorctl::cmd {

namespace {

// In the order of Overflow.
Option overflow_option() {
  return {"--overflow",
          "POLICY",
          "error (default), saturate or allow",
          false,
          {"error", "saturate", "allow"}};
}

}  // namespace

OptionGroup cast_options() {
  return {"Casting",
          {{"--dtype", "DTYPE", "Cast the values ('tensorctl dtypes' lists them)"},
           overflow_option(),
           {"--keep", "GLOB", "Do not cast these tensors (repeatable)", true},
           {"--cast-all", "", "Also cast scalars and tensors of other kinds"}}};
}

Casting::Casting(const Arguments& arguments)
    : rules_{arguments.values("--keep"), arguments.has("--cast-all")}, keeps_(rules_.keep) {
  const auto policy = arguments.choice(overflow_option());
  options_ = {static_cast<Overflow>(policy.value_or(0)), std::make_shared<CastTally>()};
  if (const auto name = arguments.value("--dtype")) to_ = parse_dtype(*name);
}

void Casting::apply(Batch& batch, const Inputs& inputs) {
  if (!to_) return;
  // The rules are judged over all the parts together.
  std::vector<Tensor> tensors;
  for (const Part& part : batch) {
    tensors.insert(tensors.end(), part.bundle.tensors.begin(), part.bundle.tensors.end());
  }
  if (tensors.empty()) return;
  rules_.quantization = inputs.quantization();
  const std::vector<CastChoice> choices = choose_casts(tensors, *to_, rules_);
  auto choice = choices.begin();
  for (Part& part : batch) {
    for (Tensor& tensor : part.bundle.tensors) {
      ++counts_.at(static_cast<size_t>(*choice));
      if (*choice++ == CastChoice::kCast) tensor = cast(tensor, *to_, options_);
    }
  }
  if (first_file_.empty()) first_file_ = tensors[0].origin().file;
  for (const Tensor& tensor : tensors) keeps_.match(tensor.name);
}

void Casting::require_effect() const {
  const auto any = [&](CastChoice choice) { return counts_.at(static_cast<size_t>(choice)) > 0; };
  if (any(CastChoice::kCast) || any(CastChoice::kQuantized) || describe_left().empty()) return;
  throw Error(
      ErrorKind::kUsage,
      fmt::format("--dtype {} applies to no tensor, for it leaves {}; narrow --keep, choose "
                  "with --tensor, or pass --cast-all",
                  to_->name(), describe_left()),
      first_file_);
}

std::string Casting::describe_left() const {
  std::vector<std::string> parts;
  const auto add = [&](CastChoice choice, std::string_view noun, std::string_view why) {
    const std::int64_t count = counts_.at(static_cast<size_t>(choice));
    if (count > 0) parts.push_back(counted(count, noun) + std::string(why));
  };
  add(CastChoice::kOtherKind, "tensor", " of a kind other than float");
  add(CastChoice::kScalar, "scalar", "");
  add(CastChoice::kKept, "tensor", " named by --keep");
  add(CastChoice::kQuantized, "tensor", " of quantized codes or scales (see --dequantize)");
  return fmt::format("{}", fmt::join(parts, ", "));
}

void Casting::write_notes(Console& console) const {
  if (!to_) return;
  if (const std::string left = describe_left(); !left.empty()) {
    console.note(fmt::format("not cast to {}: {}", to_->name(), left));
  }
  for (const std::string& keep : keeps_.unmatched()) {
    console.note(fmt::format("--keep '{}' matches no tensor", keep));
  }
  std::vector<std::string> losses;
  if (const std::int64_t count = options_.tally->overflowed; count > 0) {
    losses.push_back(counted(count, "value") + " overflowed");
  }
  if (const std::int64_t count = options_.tally->flushed; count > 0) {
    losses.push_back(counted(count, "nonzero value") + " became zero");
  }
  if (!losses.empty()) {
    console.note(fmt::format("in the cast to {}, {}", to_->name(), fmt::join(losses, " and ")));
  }
}

}  // namespace tensorctl::cmd
