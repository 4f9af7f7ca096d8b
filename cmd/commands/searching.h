// What nonzero, unique and masked-select share: each prints lines, writes tensors, or gives bounds.
#pragma once

#include "inputs.h"
#include "tensorctl/search.h"

namespace tensorctl::cmd {

OptionGroup search_options();

struct Search {
  bool reads_blocks = false;  // takes ggml's blocks for their values
  std::function<std::vector<Bound>(const Tensor& tensor)> bounds;
  std::function<std::vector<Tensor>(std::span<const Tensor> tensors)> results;
  std::function<void(std::span<const Tensor> tensors, const TextStyle& style, const TextSink& sink)>
      lines;
};

void run_search(const Arguments& arguments, Console& console, const Search& search);

}  // namespace tensorctl::cmd
