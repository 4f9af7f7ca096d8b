#include <fmt/core.h>

#include "commands/registry.h"
#include "commands/searching.h"
#include "options/outputs.h"
#include "options/side_input.h"

namespace tensorctl::cmd {
namespace {

Tensor load_mask(const Arguments& arguments, Console& console) {
  SideInput mask =
      load_side_input(arguments.operands[1], console, {.expand = arguments.has("--expand")});
  if (mask.bundle.tensors.size() == 1) return std::move(mask.bundle.tensors[0]);
  throw Error(ErrorKind::kUsage,
              fmt::format("the mask must be one tensor, but there are {}; choose it as '{}::NAME'",
                          mask.bundle.tensors.size(), mask.path),
              mask.path);
}

int run_masked_select(const Arguments& typed, Console& console) {
  if (typed.operands.size() != 2 || (typed.operands[0] == "-" && typed.operands[1] == "-")) {
    fail_usage("masked-select needs two inputs, X and MASK, of which one may be -");
  }
  const Tensor mask = load_mask(typed, console);
  Arguments arguments = typed;
  arguments.operands.pop_back();
  const Context& context = console.context();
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
  run_search(arguments, console, search);
  return kDone;
}

}  // namespace

Command masked_select_command() {
  return {
      "masked-select",
      "Print the elements where a mask is true",
      "X, then a bool MASK as PATH or PATH::NAME",
      {search_options(), output_options(), input_options()},
      {"tensorctl convert x.npy --dtype bool -o mask.npy", "tensorctl masked-select x.npy mask.npy",
       "tensorctl masked-select x.npy mask.npy -o selected.npy"},
      run_masked_select};
}

}  // namespace tensorctl::cmd
