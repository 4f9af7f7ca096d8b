// --dequantize and --block-size.
#pragma once

#include <map>

#include "inputs.h"

namespace tensorctl::cmd {

OptionGroup dequantize_options();

class Dequantizing {
 public:
  Dequantizing(const Arguments& arguments, Console& console);

  // For the inputs: scales count even if they are not selected, and apply before any slice.
  Inputs::Policy policy();

  // Replaces the quantized tensors, removes their scales, and slices. Without --dequantize it does
  // nothing.
  void apply(Batch& batch, const Slice& slice);

  void write_notes() const;

 private:
  std::optional<Shape> block_size_for(const std::string& file);

  Console& console_;
  bool wanted_;
  std::optional<Shape> block_size_;
  std::map<std::string, std::optional<Shape>> configured_;  // by file
  Scales scales_;
  std::int64_t done_ = 0;
  std::int64_t unscaled_ = 0;  // float8 tensors that have no scale
};

}  // namespace tensorctl::cmd
