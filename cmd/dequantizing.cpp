#include "dequantizing.h"

#include <set>

namespace tensorctl::cmd {

OptionGroup dequantize_options() {
  return {"Quantized tensors",
          {{"--dequantize", "", "Decode blocks and apply scales, giving float32"},
           {"--block-size", "SHAPE", "What shares a float8 scale (default: config.json)"}}};
}

Dequantizing::Dequantizing(const Arguments& arguments, Console& console)
    : console_(console), wanted_(arguments.has("--dequantize")) {
  const auto text = arguments.value("--block-size");
  if (!text) return;
  if (!wanted_) fail_usage("--block-size goes with --dequantize; give that too");
  block_size_ = parse_shape(*text);
}

Inputs::Policy Dequantizing::policy() {
  if (!wanted_) return {};
  return {.slice = false,
          .on_read = [this](const std::vector<Tensor>& tensors) { scales_.collect(tensors); }};
}

std::optional<Shape> Dequantizing::block_size_for(const std::string& file) {
  if (block_size_) return block_size_;
  if (!configured_.contains(file)) configured_[file] = configured_block_size(file);
  return configured_[file];
}

void Dequantizing::apply(Batch& batch, const Slice& slice) {
  if (!wanted_) return;
  const auto identity = [](const Tensor& t) { return std::pair(t.origin().file, t.name); };
  std::set<std::pair<std::string, std::string>> spent;
  for (Part& part : batch) {
    for (const Tensor& tensor : part.bundle.tensors) {
      for (const Tensor& companion : scales_.of(tensor)) {
        spent.insert(identity(companion));
        if (companion.origin().file != part.file->path)
          part.borrowed.insert(companion.origin().file);
      }
    }
  }
  for (Part& part : batch) {
    std::erase_if(part.bundle.tensors,
                  [&](const Tensor& t) { return spent.contains(identity(t)); });
    const auto block_size = [&] { return block_size_for(part.file->path); };
    for (Tensor& tensor : part.bundle.tensors) {
      const Tensor plain = dequantize(tensor, scales_.of(tensor), block_size, console_.context());
      done_ += plain.dtype != tensor.dtype ? 1 : 0;
      unscaled_ += plain.dtype.kind() == DTypeKind::kFloat && plain.dtype.bits() == 8 ? 1 : 0;
      // Blocks are sliced before they are decoded, as far as they can be.
      tensor = with_values(tensor.dtype.block() > 1 ? tensor : plain, slice);
    }
  }
}

void Dequantizing::write_notes() const {
  if (unscaled_ > 0) {
    console_.note("no scale was found for " + counted(unscaled_, "float8 tensor") +
                  "; if the scales are in other shards, name the whole folder");
  } else if (wanted_ && done_ == 0) {
    console_.note("--dequantize found no quantized tensor");
  }
}

}  // namespace tensorctl::cmd
