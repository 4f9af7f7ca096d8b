// Dequantizing one tensor at a time, for callers that keep track of a model themselves.
#include <algorithm>
#include <array>

#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/strings.h"
#include "model/quantization/decoders.h"
#include "model/quantization/schemes.h"
#include "tensorctl/select.h"
#include "tensorctl/transform.h"

namespace tensorctl {
namespace {

// Calls `visit` with the endings of the codes and of the scale, for each name of float8's scales.
template <typename Visit>
void for_each_float8_form(const Visit& visit) {
  for (const Scheme& scheme : all_schemes()) {
    if (scheme.decoder != Decoder::kScaled || !scheme.holds(builtin_dtype("float8_e4m3fn")))
      continue;
    for (const std::string_view sign : scheme.signs) visit(scheme.codes, sign);
  }
}

std::optional<std::string> with_ending(const std::string& name, std::string_view from,
                                       std::string_view to) {
  const std::string key = dotted(name);
  if (!key.ends_with(from)) return {};
  return (key.substr(0, key.size() - from.size()) + std::string(to)).substr(1);
}

constexpr std::array<std::string_view, 3> kTorchEndings = {".q_scale", ".q_zero_point", ".q_axis"};

}  // namespace

std::unordered_set<std::string> scaled_names(const std::vector<Tensor>& tensors) {
  std::unordered_set<std::string> names;
  for (const Tensor& tensor : tensors) {
    for_each_float8_form([&](std::string_view codes, std::string_view scale) {
      if (auto name = with_ending(tensor.name, scale, codes)) names.insert(*std::move(name));
    });
  }
  return names;
}

void Scales::collect(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) {
    const std::string key = dotted(tensor.name);
    const auto ends = [&](std::string_view ending) { return key.ends_with(ending); };
    bool is_wanted = std::any_of(kTorchEndings.begin(), kTorchEndings.end(), ends);
    for_each_float8_form(
        [&](std::string_view, std::string_view scale) { is_wanted |= ends(scale); });
    if (is_wanted) by_name_.emplace(tensor.name, tensor);
  }
}

std::optional<Tensor> Scales::find(const Tensor& tensor, std::string_view name) const {
  const auto [begin, end] = by_name_.equal_range(std::string(name));
  if (begin == end) return {};
  for (auto at = begin; at != end; ++at) {
    if (at->second.origin().file == tensor.origin().file) return at->second;
  }
  if (std::next(begin) == end) return begin->second;
  fail(ErrorKind::kUsage, "several other files have {}; name only the files of one model",
       quote(begin->first));
}

std::vector<Tensor> Scales::of(const Tensor& tensor) const {
  return with_error_context(tensor, [&] {
    std::vector<Tensor> found;
    if (is_float8(tensor.dtype)) {
      for_each_float8_form([&](std::string_view codes, std::string_view ending) {
        const std::optional<std::string> name = with_ending(tensor.name, codes, ending);
        std::optional<Tensor> scale = name ? find(tensor, *name) : std::nullopt;
        if (!scale || (!found.empty() && found[0].name == scale->name)) return;
        if (!found.empty()) fail_two_scales(found[0], *scale);
        found.push_back(*std::move(scale));
      });
    } else if (is_torch_quantized(tensor.dtype) || tensor.dtype.kind() == DTypeKind::kInteger) {
      for (const std::string_view ending : kTorchEndings) {
        auto companion = find(tensor, tensor.name + std::string(ending));
        if (!companion) break;
        found.push_back(*std::move(companion));
      }
    }
    return found;
  });
}

Tensor dequantize(const Tensor& tensor, std::span<const Tensor> companions,
                  const BlockSize& block_size, const Context& context) {
  return with_error_context(tensor, [&] {
    if (tensor.dtype.block() > 1) {
      Tensor values = with_values(tensor);
      require_values(values.dtype, "dequantizing");
      return values;
    }
    if (is_torch_quantized(tensor.dtype) ||
        (companions.size() > 1 && companions[0].name.ends_with(kTorchEndings[0]))) {
      return decode_torch(tensor, companions, context);
    }
    if (!is_float8(tensor.dtype) || companions.empty()) return tensor;
    return decode_float8(tensor, companions[0], nullptr, [&] {
      const std::optional<Shape> block = block_size ? block_size() : std::nullopt;
      return block ? std::vector<Shape>(1, *block) : std::vector<Shape>{};
    });
  });
}

}  // namespace tensorctl
