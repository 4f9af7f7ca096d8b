#include "model/convert/quantizing.h"

#include <algorithm>

#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/module_names.h"
#include "core/strings.h"
#include "ops/values/encode.h"

namespace tensorctl {
namespace {

constexpr int64_t kFp8Block = 128;

// What llama-quantize leaves alone.
constexpr std::string_view kNotForGgml =
    "_norm.weight ffn_gate_inp.weight position_embd token_types ssm_conv1d shortconv.conv.weight "
    "attn_rel_b altup laurel per_layer_model_proj "
    "time_mix_first time_mix_w0 time_mix_w1 time_mix_w2 time_mix_v0 time_mix_v1 time_mix_v2 "
    "time_mix_a0 time_mix_a1 time_mix_a2 time_mix_g1 time_mix_g2 "
    "time_mix_decay_w time_mix_lerp_fused .rel_pos .patch_embd .patch_merger";

// Matrices of transformers that are no linear layers, or are heads or routers. The last four are
// GPT-2's, which are transposed.
constexpr std::string_view kNotLinear =
    "embed .wte. .wpe. .shared. relative_attention_bias norm conv lm_head. .head. .proj_out. "
    "predictions.decoder. vocab_projector. .gate. router shared_expert_gate "
    ".c_attn. .c_proj. .c_fc. .q_attn.";

bool is_ggml(const std::string& scheme) { return scheme.starts_with('q'); }

bool has_any(const std::string& name, std::string_view parts) {
  return std::ranges::any_of(split(parts, ' '),
                             [&](std::string_view part) { return name.find(part) != name.npos; });
}

bool may_hold(const Tensor& tensor, const std::string& scheme) {
  if (element_count(tensor.shape) == 0 || tensor.shape.size() < 2) return false;
  return is_ggml(scheme) || (tensor.shape.size() == 2 && ("." + tensor.name).ends_with(".weight"));
}

bool is_layer_weight(const Tensor& tensor) {
  return tensor.shape.size() == 2 &&
         is_in_numbered_layer(tensor.name.substr(0, tensor.name.rfind('.')));
}

bool is_usually_quantized(const Tensor& tensor, const std::string& scheme) {
  if (!is_ggml(scheme)) return !has_any("." + tensor.name, kNotLinear);
  // To ggml, leading axes of 1 do not count.
  return tensor.name.ends_with("weight") && element_count(tensor.shape) > tensor.shape.back() &&
         !has_any(tensor.name, kNotForGgml);
}

}  // namespace

std::vector<std::string> quantize_schemes() {
  return {"fp8",  "fp8-block", "int8", "q8_0", "q4_0", "q4_1",
          "q5_0", "q5_1",      "q4_k", "q5_k", "q6_k"};
}

Quantizing::Quantizing(const ModelConversion& conversion, const Context& context)
    : rules_(conversion.quantize),
      matched_(rules_.size()),
      keeps_(conversion.cast.rules.keep),
      context_(context) {
  for (QuantizeRule& rule : rules_) {
    rule.scheme = lower_case(rule.scheme);
    if (std::ranges::count(quantize_schemes(), rule.scheme) == 0) {
      fail(ErrorKind::kUsage, "{} cannot be written; `ModelConversion::quantize` takes {}",
           quote(rule.scheme), join_choices(quantize_schemes()));
    }
    const std::string& first = rules_[0].scheme;
    if (is_ggml(rule.scheme) != is_ggml(first) ||
        (rule.scheme == "fp8-block") != (first == "fp8-block")) {
      fail(ErrorKind::kUsage, "no loader takes {} and {} in one model; choose one", first,
           rule.scheme);
    }
  }
}

const QuantizeRule* Quantizing::rule_for(const Tensor& tensor) {
  const auto rule = std::ranges::find_if(
      rules_, [&](const QuantizeRule& one) { return name_matches(one.pattern, tensor.name); });
  if (keeps_.match(tensor.name) || rule == rules_.end() || !may_hold(tensor, rule->scheme))
    return nullptr;
  if (rule->pattern != tensor.name && !is_usually_quantized(tensor, rule->scheme)) return nullptr;
  // Heads and projectors have many names, and loaders tie and rename them.
  if (rule->pattern == "*" && !is_ggml(rule->scheme) && has_layers_ && !is_layer_weight(tensor))
    return nullptr;
  matched_[rule - rules_.begin()] = true;
  return &*rule;
}

void Quantizing::add_quantized(const Tensor& tensor, const std::string& scheme,
                               std::vector<Tensor>& out) {
  if (is_ggml(scheme)) {
    const DType type = builtin_dtype(scheme);
    if (tensor.shape.back() % type.block() != 0) {
      fail(ErrorKind::kUsage,
           "its rows of {} are not whole blocks of {}, which have {} elements; leave it with "
           "`CastRules::keep`, or first give it another type, as with "
           "`ModelConversion::quantize='{}=q8_0'`",
           tensor.shape.back(), scheme, type.block(), tensor.name);
    }
    return out.push_back(encode_blocks(tensor, type));
  }
  const bool by_block = scheme == "fp8-block";
  if (by_block && std::ranges::any_of(tensor.shape, [](int64_t extent) {
        return extent > kFp8Block && extent % kFp8Block != 0;
      }))
    uneven_ = tensor.name;
  if (scheme == "int8" && is_routed_expert(tensor.name)) int8_expert_ = tensor.name;
  ScaledCodes made =
      encode_scaled(tensor, builtin_dtype(scheme == "int8" ? "int8" : "float8_e4m3fn"),
                    by_block ? kFp8Block : 1, by_block ? kFp8Block : tensor.shape[1], context_);
  made.scales.name += by_block ? "_scale_inv" : "_scale";
  made.scales.own_origin().alias_of.reset();
  out.insert(out.end(), {std::move(made.codes), std::move(made.scales)});
  has_scales_ = true;
}

std::unordered_set<std::string> Quantizing::apply(ModelBatch& batch,
                                                  const Quantization& quantization) {
  std::unordered_set<std::string> made;
  if (rules_.empty()) return made;
  for (const ModelPart& part : batch)
    has_layers_ = has_layers_ || std::ranges::any_of(part.bundle.tensors, is_layer_weight);
  for (ModelPart& part : batch) {
    std::vector<Tensor>& out = part.bundle.tensors;
    for (Tensor& tensor : std::exchange(out, {})) {
      const size_t before = out.size();
      with_error_context(tensor, [&] {
        const QuantizeRule* rule = rule_for(tensor);
        const bool is_other_blocks =
            rule != nullptr && tensor.dtype.block() > 1 && tensor.dtype.name() != rule->scheme;
        if (is_other_blocks || quantization.role_of(tensor).kind == QuantizedRole::Kind::kCodes) {
          fail(ErrorKind::kUsage,
               "it is quantized already; to quantize its values again, pass "
               "`ModelSource::dequantize` too");
        }
        if (rule != nullptr && tensor.dtype.kind() == DTypeKind::kFloat)
          add_quantized(tensor, rule->scheme, out);
      });
      for (size_t i = before; i < out.size(); ++i) made.insert(out[i].name);
      ++(out.size() > before ? quantized_ : left_);
      if (out.size() > before) continue;
      if (first_left_.empty() && tensor.shape.size() > 1) first_left_ = tensor.name;
      out.push_back(std::move(tensor));
    }
  }
  return made;
}

void Quantizing::require_effect() const {
  if (rules_.empty() || quantized_ > 0) return;
  fail(ErrorKind::kUsage,
       "`ModelConversion::quantize` applies to no tensor; it takes float weights of two or more "
       "axes{}, and any other whose exact name is given, as in NAME={}",
       is_ggml(rules_[0].scheme) ? "" : " that are linear layers", rules_[0].scheme);
}

void Quantizing::write_notes(bool writes_config) const {
  if (left_ > 0)
    note(context_, "not quantized: {}{}", counted(left_, "tensor"),
         first_left_.empty() ? "" : ", such as " + quote(first_left_));
  for (size_t i = 0; i < rules_.size(); ++i) {
    if (!matched_[i])
      note(context_, "`ModelConversion::quantize='{}={}'` takes no tensor", rules_[i].pattern,
           rules_[i].scheme);
  }
  if (has_scales_ && !writes_config)
    note(context_,
         "loaders need a quantization_config too, which is written only with "
         "`WriteOptions::model_folder`");
  if (!int8_expert_.empty())
    note(context_,
         "transformers cannot load experts such as {} as int8; for it, put "
         "`ModelConversion::quantize='*.experts.*=fp8'` first",
         quote(int8_expert_));
  if (!uneven_.empty())
    note(context_,
         "weights such as {} are not whole blocks of 128, which transformers misreads on a CPU; "
         "fp8 has no such limit",
         quote(uneven_));
}

}  // namespace tensorctl
