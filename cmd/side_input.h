// A second input, typed as PATH or as PATH::GLOB.
#pragma once

#include "console.h"
#include "tensorctl/files.h"

namespace tensorctl::cmd {

struct SideInput {
  std::string path;
  bool has_glob = false;
  std::vector<Tensor> tensors;
};

SideInput load_side_input(const std::string& text, Console& console, const ReadOptions& options);

}  // namespace tensorctl::cmd
