// What nonzero, unique and masked-select share: each prints lines, writes tensors, or gives bounds.
#pragma once

#include "options/input_options.h"
#include "options/output_options.h"
#include "report/console.h"
#include "tensorctl/search.h"

namespace tensorctl::cmd {

struct SearchArgs {
  bool bound = false;
  TextStyle style;
  bool no_names = false;
  bool count = false;  // nonzero's
  OutputArgs output;
  InputArgs input;
};

OptionGroup search_options(SearchArgs& args);

struct Search {
  bool reads_blocks = false;  // takes ggml's blocks for their values
  bool stops_early = false;   // need not read a pipe to its end
  std::function<std::vector<Bound>(const Tensor& tensor)> bounds;
  std::function<std::vector<Tensor>(std::span<const Tensor> tensors)> results;
  std::function<void(std::span<const Tensor> tensors, const TextStyle& style, const TextSink& sink)>
      lines;
};

void run_search(const SearchArgs& args, const Operands& operands, Console& console,
                const Search& search);

}  // namespace tensorctl::cmd
