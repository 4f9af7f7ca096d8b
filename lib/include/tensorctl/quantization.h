// Quantized models: which tensors are codes, which give codes their meaning, and the values that
// they stand for. docs/quantized.md lists the schemes.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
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

}  // namespace tensorctl
