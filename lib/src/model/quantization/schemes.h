// The table of quantization schemes: how each names its tensors, and what decodes it.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/tensor.h"

namespace tensorctl {

enum class Decoder {
  kNone,
  kScaled,
  kTorch,
  kOnnx,
  kPacked,
  kGptq,
  kAwq,
  kMlx,
  kBnb4,
  kBnb8,
  kNvfp4,
  kMxfp4,
  kMxfp4Swapped
};

// What tells two schemes apart when their names and dtypes are the same.
enum class SchemeTest {
  kNone,
  kNarrowerThanSign,  // the codes have fewer columns than the sign
  kSignIsExponents,   // the sign is e8m0
};

// A layer's tensors have names that are one stem and an ending each. An ending that starts with a
// dot also fits the start of a name, as in the state dict of a single layer.
struct Scheme {
  using Words = std::vector<std::string_view>;

  std::string_view name;  // as messages give it
  std::string_view codes;
  Words dtypes;  // how the name of the codes' dtype starts; empty for any
  Words signs;   // companions of which one must be there; empty if the codes' name is enough
  Words others;  // companions that may be there
  Decoder decoder = Decoder::kNone;
  SchemeTest test = SchemeTest::kNone;

  bool holds(const DType& dtype) const;
  // The ending that the weight has in the unquantized model.
  std::string_view values() const;
};

// In the order in which they are tried.
std::span<const Scheme> all_schemes();

// Endings that only a companion has, so that one without its codes is a fault.
const Scheme::Words& unmistakable_endings();

// Endings of tensors that describe a quantized model as a whole, and belong to no layer.
const Scheme::Words& marker_endings();

// Endings of the scales and zero points of a quantized KV cache. Learned weights have them too.
const Scheme::Words& cache_endings();

// Whether a config's quant_method is one whose tensors the table recognises.
bool is_known_method(std::string_view method);

// `name` with a dot before it, so that endings fit it uniformly.
inline std::string dotted(std::string_view name) { return "." + std::string(name); }

}  // namespace tensorctl
