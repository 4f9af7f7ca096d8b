#include <fmt/core.h>

#include "commands/registry.h"
#include "commands/searching.h"
#include "options/output_options.h"

namespace tensorctl::cmd {
namespace {

Tensor load_mask(const std::string& text, bool expand, const Context& context) {
  SideInput mask = load_side_input(text, {.expand = expand}, context);
  if (mask.bundle.tensors.size() == 1) return std::move(mask.bundle.tensors[0]);
  throw Error(ErrorKind::kUsage,
              fmt::format("the mask must be one tensor, but there are {}; choose it as '{}::NAME'",
                          mask.bundle.tensors.size(), mask.path),
              mask.path);
}

int run_masked_select(const SearchArgs& args, const Operands& operands, Console& console) {
  if (operands.size() != 2 || (operands[0] == "-" && operands[1] == "-")) {
    fail_usage("masked-select needs two inputs, X and MASK, of which one may be -");
  }
  const Context& context = console.context();
  const Tensor mask = load_mask(operands[1], args.input.source.read.expand, context);
  Search search;
  search.bounds = [&](const Tensor& tensor) {
    return std::vector{masked_select_bound(tensor, mask)};
  };
  search.results = [&](std::span<const Tensor> tensors) {
    std::vector<Tensor> results;
    for (const Tensor& tensor : tensors) results.push_back(masked_select(tensor, mask, context));
    return results;
  };
  search.lines = [&](std::span<const Tensor> tensors, const TextStyle& style,
                     const TextSink& sink) {
    for (const Tensor& tensor : tensors) {
      write_values(masked_select(tensor, mask, context), nullptr, style, sink, context);
    }
  };
  run_search(args, {operands[0]}, console, search);
  return kDone;
}

}  // namespace

Command masked_select_command() {
  const auto args = std::make_shared<SearchArgs>();
  return {
      "Print the elements where a mask is true",
      "X, then a bool MASK as PATH or PATH::NAME",
      {search_options(*args), output_options(args->output), model_folder_options(args->output),
       input_options(args->input)},
      {"tensorctl convert x.npy --dtype bool -o mask.npy", "tensorctl masked-select x.npy mask.npy",
       "tensorctl masked-select x.npy mask.npy -o selected.npy"},
      runner(args, run_masked_select)};
}

}  // namespace tensorctl::cmd
