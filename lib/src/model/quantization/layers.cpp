#include "model/quantization/layers.h"

#include <algorithm>
#include <set>

#include "core/dtype_table.h"
#include "core/fail.h"
#include "core/strings.h"

namespace tensorctl {
namespace {

bool ends_with_any(std::string_view key, const Scheme::Words& endings) {
  return std::any_of(endings.begin(), endings.end(),
                     [&](std::string_view ending) { return key.ends_with(ending); });
}

const Scheme::Words& companion_endings() {
  static const Scheme::Words endings = [] {
    std::set<std::string_view> all;
    for (const Scheme& scheme : all_schemes()) {
      all.insert(scheme.signs.begin(), scheme.signs.end());
      all.insert(scheme.others.begin(), scheme.others.end());
    }
    return Scheme::Words(all.begin(), all.end());
  }();
  return endings;
}

bool is_narrow(const DType& dtype) {
  if (dtype.kind() == DTypeKind::kFloat) return dtype.bits() <= 8;
  return dtype.kind() == DTypeKind::kOpaque ||
         (dtype.kind() == DTypeKind::kInteger && dtype.bits() <= 32);
}

std::string stem_before(const std::string& key, std::string_view ending) {
  return key.substr(0, key.size() - ending.size());
}

// A dotted name as its module and the rest: ".layer.fc" and ".weight".
std::pair<std::string, std::string> split_module(const std::string& key) {
  const size_t dot = key.rfind('.');
  return {key.substr(0, dot), key.substr(dot)};
}

bool is_named_as_scale(const std::string& leaf) { return leaf.find("scale") != leaf.npos; }

}  // namespace

bool is_named_as_companion(const Tensor& tensor) {
  return ends_with_any(dotted(tensor.name), unmistakable_endings());
}

bool is_named_for_cache(const Tensor& tensor) {
  return ends_with_any(dotted(tensor.name), cache_endings());
}

void LayerIndex::collect(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) {
    std::string key = dotted(tensor.name);
    if (auto [module, leaf] = split_module(key); is_named_as_scale(leaf)) {
      scaled_modules_.insert(std::move(module));
    }
    const bool may_accompany =
        tensor.origin().is_companion || ends_with_any(key, companion_endings());
    // bitsandbytes labels a column of bytes as any dtype.
    const bool is_column = tensor.shape.size() == 2 && tensor.shape[1] == 1;
    if (!may_accompany && !is_narrow(tensor.dtype) && !is_column) continue;
    Entry entry{tensor.dtype, tensor.shape.empty() ? 1 : tensor.shape.back(), tensor.source};
    if (may_accompany && keeps_companions_) entry.whole = std::make_shared<Tensor>(tensor);
    entries_.emplace(std::move(key), std::move(entry));
  }
  if (has_layers_ == false) has_layers_.reset();
}

const LayerIndex::Entry* LayerIndex::find(const std::string& key, const std::string& file) const {
  const auto [begin, end] = entries_.equal_range(key);
  const auto own = std::find_if(begin, end, [&](const auto& e) { return e.second.is_in(file); });
  if (own != end) return &own->second;
  return begin != end ? &begin->second : nullptr;
}

std::optional<Layer> LayerIndex::match(const std::string& key, const Entry& codes) const {
  const std::string file = codes.source ? codes.source->file : "";
  for (const Scheme& scheme : all_schemes()) {
    if (!key.ends_with(scheme.codes) || !scheme.holds(codes.dtype)) continue;
    const std::string stem = stem_before(key, scheme.codes);
    const auto fits = [&](std::string_view ending) {
      const Entry* sign = find(stem + std::string(ending), file);
      if (sign == nullptr) return false;
      if (scheme.test == SchemeTest::kNarrowerThanSign) return codes.columns < sign->columns;
      return scheme.test == SchemeTest::kNone || sign->dtype.name().starts_with("float8_e8m0");
    };
    if (scheme.signs.empty() || std::any_of(scheme.signs.begin(), scheme.signs.end(), fits)) {
      return Layer{&scheme, stem, file};
    }
  }
  return {};
}

std::optional<Layer> LayerIndex::layer_of(const Tensor& codes) const {
  if (entries_.empty()) return {};
  return match(dotted(codes.name),
               {codes.dtype, codes.shape.empty() ? 1 : codes.shape.back(), codes.source});
}

std::optional<Layer> LayerIndex::owner_of(const Tensor& companion) const {
  const std::string key = dotted(companion.name);
  if (!entries_.contains(key)) return {};
  for (const Scheme& scheme : all_schemes()) {
    for (const Scheme::Words* endings : {&scheme.signs, &scheme.others}) {
      for (const std::string_view ending : *endings) {
        if (!key.ends_with(ending)) continue;
        const std::string name = stem_before(key, ending) + std::string(scheme.codes);
        const Entry* codes = find(name, companion.origin().file);
        if (codes == nullptr) continue;
        std::optional<Layer> layer = match(name, *codes);
        if (layer && layer->scheme == &scheme) return layer;
      }
    }
  }
  return {};
}

std::optional<Tensor> LayerIndex::companion(const Layer& layer, std::string_view ending) const {
  const std::string key = layer.stem + std::string(ending);
  const Entry* entry = find(key, layer.file);
  if (entry == nullptr || !entry->whole) return {};
  if (!entry->is_in(layer.file) && entries_.count(key) > 1) {
    fail(ErrorKind::kUsage, "several other files have {}; name only the files of one model",
         quote(entry->whole->name));
  }
  return *entry->whole;
}

bool LayerIndex::is_marker(const Tensor& tensor) {
  if (is_named_for_cache(tensor)) {
    if (configs.beside(tensor.origin().file).quantizes_cache) return true;
    if (element_count(tensor.shape) != 1) return false;
  } else if (!ends_with_any(dotted(tensor.name), marker_endings())) {
    return false;
  }
  if (!has_layers_) {
    has_layers_ = std::any_of(entries_.begin(), entries_.end(), [&](const auto& entry) {
      return match(entry.first, entry.second).has_value();
    });
  }
  return *has_layers_ || tensor.name.ends_with("scaled_fp8");
}

// Narrow weights that fit no scheme, though something says that they are not the values.
bool LayerIndex::is_unknown_codes(const Tensor& tensor) {
  if (!is_narrow(tensor.dtype) || tensor.shape.size() < 2) return false;
  const auto [module, leaf] = split_module(dotted(tensor.name));
  const bool is_weight = leaf.find("weight") != leaf.npos;
  if (is_named_as_scale(leaf) || (!is_weight && !is_float8(tensor.dtype))) return false;
  return (is_weight && scaled_modules_.contains(module)) ||
         !configs.beside(tensor.origin().file).method.empty();
}

QuantizedRole LayerIndex::role_of(const Tensor& tensor) {
  using Kind = QuantizedRole::Kind;
  const Origin& origin = tensor.origin();
  if (!origin.scheme.empty()) {
    return {origin.is_companion ? Kind::kCompanion : Kind::kCodes, origin.scheme};
  }
  // Companions come first, for NVFP4's scales are float8 and have a scale of their own.
  if (const auto layer = owner_of(tensor)) {
    return {Kind::kCompanion, std::string(layer->scheme->name)};
  }
  if (const auto layer = layer_of(tensor)) return {Kind::kCodes, std::string(layer->scheme->name)};
  if (is_marker(tensor) || is_named_as_companion(tensor)) return {Kind::kCompanion};
  if (is_unknown_codes(tensor)) return {Kind::kCodes};
  if (!scaled_modules_.empty()) {
    const auto [module, leaf] = split_module(dotted(tensor.name));
    const auto* codes = is_named_as_scale(leaf) ? find(module + ".weight", origin.file) : nullptr;
    if (codes != nullptr && is_narrow(codes->dtype) && codes->dtype.has_values())
      return {Kind::kCompanion};
  }
  return {};
}

class Quantization::State : public LayerIndex {
 public:
  State() : LayerIndex(false) {}
};

Quantization::Quantization() : state_(std::make_shared<State>()) {}
void Quantization::collect(const std::vector<Tensor>& tensors) { state_->collect(tensors); }
QuantizedRole Quantization::role_of(const Tensor& tensor) const { return state_->role_of(tensor); }

void require_plain(const Tensor& tensor, const Quantization& quantization, std::string_view job) {
  const QuantizedRole role = quantization.role_of(tensor);
  if (role.kind == QuantizedRole::Kind::kPlain) return;
  throw error_with(ErrorKind::kUnsupported,
                   say("it belongs to a quantized layer{}, whose codes and scales cannot be {}; "
                       "pass `ModelSource::dequantize`",
                       role.scheme.empty() ? "" : " (" + role.scheme + ")", job),
                   tensor.origin().file, tensor.name);
}

}  // namespace tensorctl
