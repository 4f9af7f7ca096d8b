// Quantized models: which tensors are codes, which give codes their meaning, and the values that
// they stand for. docs/quantized.md lists the schemes.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/tensor.h"
#include "tensorctl/transform.h"

namespace tensorctl {

struct QuantizedRole {
  enum class Kind {
    kPlain,      // also ggml's blocks, which hold their own scales
    kCodes,      // numbers that are not the values
    kCompanion,  // a scale, a zero point, an index or a marker
  };
  Kind kind = Kind::kPlain;
  std::string scheme;  // empty where it is not known
};

// Recognises schemes from names, dtypes and the config beside a tensor's file. It reads no tensor's
// data. Copies share what they have collected, and are for one thread at a time.
class Quantization {
 public:
  Quantization();

  // Call it for every shard, and before any selection.
  void collect(const std::vector<Tensor>& tensors);

  QuantizedRole role_of(const Tensor& tensor) const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

// Throws for codes and their companions. `job` is what they cannot be: "merged".
void require_plain(const Tensor& tensor, const Quantization& quantization, std::string_view job);

struct DequantizeOptions {
  // The extents, along the last axes, of the blocks that share a scale. It beats the config's.
  std::optional<Shape> block_size;
};

// Turns a quantized model into a plain one: all that is asked of it, or nothing.
class Dequantizer {
 public:
  explicit Dequantizer(DequantizeOptions options = {}, Context context = {});
  Dequantizer(Dequantizer&&) noexcept;
  Dequantizer& operator=(Dequantizer&&) noexcept;
  ~Dequantizer();

  // Call it for every shard, and before any selection.
  void collect(const Bundle& shard);

  // The name that the tensor has in the unquantized model; for a companion, that of its weight.
  std::string values_name(const Tensor& tensor) const;

  // Replaces the quantized tensors with their values as float32, removes their companions, and
  // slices what is left. Throws, naming the scheme, for a tensor that it cannot decode.
  void apply(std::span<Bundle* const> shards, const Slice& slice = {});

  // Call it once no more shards will come. Throws if a companion never met its codes.
  void finish();

  // How many tensors have been decoded so far.
  std::int64_t decoded() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

// What headers and the smallest companions say of a tensor.
struct QuantizedSummary {
  QuantizedRole role;          // ggml's blocks count as codes here
  std::optional<Shape> shape;  // of the values of codes; absent if it cannot be worked out
  std::string codes;           // for a companion, the name of its codes, if it has any
};

// For listing a quantized model. It keeps no payload but those for which is_layer_description().
class QuantizationSurvey {
 public:
  QuantizationSurvey();

  // Call it for every shard, and before any selection. Without `may_read`, no payload is kept.
  void collect(const Bundle& shard, bool may_read);
  QuantizedSummary summary_of(const Tensor& tensor) const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

// Whether it is a few bytes that give a layer's shape or format.
bool is_layer_description(const Tensor& tensor);

// A scheme for the tensors whose names match: "fp8", "fp8-block", "int8" or a ggml type.
struct QuantizeRule {
  std::string pattern = "*";
  std::string scheme;
};

// The schemes that can be written.
std::vector<std::string> quantize_schemes();

}  // namespace tensorctl
