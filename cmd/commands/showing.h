// What print and plot share: they show one tensor after another, each under a heading.
#pragma once

#include "options/input_options.h"

namespace tensorctl::cmd {

struct Shown {
  const Tensor& tensor;  // not yet sliced, which the library does more cheaply
  const Slice& slice;
  std::string heading;  // "fc.weight[:2]  float32 [2,8]"; not yet printable
  bool alone = false;   // no other tensor is known so far
};

// With `carry_on`, a tensor that fails is reported and the next is shown.
void show_each(const InputArgs& args, const Operands& operands, Console& console, bool carry_on,
               const std::function<void(const Shown& shown)>& show);

}  // namespace tensorctl::cmd
