#include "onnx/quantized.h"

#include <algorithm>
#include <array>

#include "common/reading.h"

namespace tensorctl::onnx {
namespace {

// The positions of an operand's inputs; -1 where the operator has none.
struct Operand {
  std::string_view type;
  int codes, scale, zero_point;
  std::optional<std::int64_t> axis;  // from the node's attribute if absent
};

constexpr auto kOperands = std::to_array<Operand>({
    {"DequantizeLinear", 0, 1, 2, {}},
    {"QuantizeLinear", -1, 1, 2, {}},
    {"MatMulInteger", 1, -1, 3, -1},
    {"ConvInteger", 1, -1, 3, 0},
    {"DynamicQuantizeMatMul", 1, 2, 3, -1},
    {"MatMulIntegerToFloat", 1, 3, 5, -1},
    {"QLinearMatMul", 0, 1, 2, -2},
    {"QLinearMatMul", 3, 4, 5, -1},
    {"QLinearMatMul", -1, 6, 7, -1},
    {"QLinearConv", 0, 1, 2, 1},
    {"QLinearConv", 3, 4, 5, 0},
    {"QLinearConv", -1, 6, 7, 1},
});

constexpr int kQLinearConvBias = 8;

// A node that takes no scale agrees with any.
bool scale_alike(const DeclaredScaling& a, const DeclaredScaling& b, std::int64_t rank) {
  const auto axis = [&](const DeclaredScaling& of) {
    return of.axis < 0 ? of.axis + rank : of.axis;
  };
  return (a.scale.empty() || b.scale.empty() || a.scale == b.scale) &&
         a.zero_point == b.zero_point && axis(a) == axis(b) && a.block == b.block;
}

}  // namespace

bool is_quantized_operator(std::string_view type) {
  for (const std::string_view mark :
       {"Dequantize", "QLinear", "Integer", "NBits", "Bnb4", "FpQ4", "BlockQuantized",
        "DynamicQuantizeMatMul", "DynamicQuantizeLSTM", "QGemm", "QAttention", "QEmbed", "QMoE"}) {
    if (type.find(mark) != type.npos) return true;
  }
  return type == "QuantizeLinear";
}

void QuantizedInputs::add(const QuantizedNode& node) {
  const auto input = [&](int position) {
    return position >= 0 && position < std::ssize(node.inputs) ? node.inputs[position] : "";
  };
  for (const Operand& operand : kOperands) {
    if (operand.type != node.type) continue;
    const DeclaredScaling scaling{input(operand.codes), input(operand.scale),
                                  input(operand.zero_point), operand.axis.value_or(node.axis),
                                  node.block_size};
    if (!scaling.codes.empty()) {
      Use& use = uses_[scaling.codes];
      use.type = node.type;
      use.is_companion = false;
      // The first one decodes, so it must have a scale if any has.
      use.scalings.push_back(scaling);
      if (!scaling.scale.empty()) std::swap(use.scalings.front(), use.scalings.back());
    }
    for (const std::string& name : {scaling.scale, scaling.zero_point}) {
      if (!name.empty()) uses_[name] = {node.type, {}, true};
    }
  }
  for (const std::string& name : node.inputs)
    uses_.try_emplace(name, Use{node.type, {}, false, &name == node.inputs.data()});
  if (node.type == "QLinearConv" && !input(kQLinearConvBias).empty())
    uses_[input(kQLinearConvBias)].is_scaled_bias = true;
}

void QuantizedInputs::label(Tensor& tensor) const {
  const auto found = uses_.find(tensor.name);
  if (found == uses_.end()) return;
  const Use& use = found->second;
  const bool is_known = std::ranges::find(kOperands, use.type, &Operand::type) != kOperands.end();
  if (is_known && is_wide_float(tensor.dtype) && !use.is_companion)
    return;  // a bias, or a weight that is yet to be quantized
  Origin& origin = tensor.own_origin();
  const bool has_one_scaling = std::ranges::all_of(use.scalings, [&](const DeclaredScaling& one) {
    return scale_alike(one, use.scalings.front(), std::ssize(tensor.shape));
  });
  const std::string_view remark = use.is_scaled_bias ? ", as a bias that has no scale of its own"
                                  : has_one_scaling  ? ""
                                                     : ", in nodes that scale it differently";
  origin.scheme = "ONNX quantized constants (" + use.type + std::string(remark) + ")";
  if (remark.empty() && !use.scalings.empty())
    origin.scaling = std::make_shared<DeclaredScaling>(use.scalings.front());
  // Of other operators: scales are floats, and zero points have at most one axis, but for blocks.
  origin.is_companion =
      is_known ? use.is_companion
               : is_wide_float(tensor.dtype) || (!use.is_first && tensor.shape.size() < 2);
}

}  // namespace tensorctl::onnx
